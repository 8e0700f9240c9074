store_rig = static_library('store-rig', 'cache.c', 'model.c', dependencies: [store, cmocka])
store_tests = {}
store_names = ['data', 'entries', 'eviction', 'model', 'damage', 'folder', 'threads', 'scale']
foreach name : store_names + (get_option('faults') ? ['faults'] : [])
  program = executable(
    'test-store-' + name,
    'test_' + name + '.c',
    c_args: store_args,
    link_with: store_rig,
    dependencies: [store, cmocka],
  )
  store_tests += {name: program}
  if name != 'scale'
    test('store-' + name, program, env: {'FIXTURES': meson.current_source_dir()})
  endif
endforeach
test('store-data-pread', store_tests['data'], env: {'CIFSCACHE_IO_ENGINE': 'pread'})
