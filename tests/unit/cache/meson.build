cache_rig = static_library('cache-rig', 'fixture.c', 'model.c', dependencies: [cache, cmocka])
cache_tests = {}
cache_names = ['data', 'entries', 'eviction', 'model', 'damage', 'folder', 'threads', 'scale']
foreach name : cache_names + (get_option('faults') ? ['faults'] : [])
  program = executable(
    'test-cache-' + name,
    'test_' + name + '.c',
    c_args: disk_args,
    link_with: cache_rig,
    dependencies: [cache, cmocka],
  )
  cache_tests += {name: program}
  if name != 'scale'
    test('cache-' + name, program, env: {'FIXTURES': meson.current_source_dir()})
  endif
endforeach
test('cache-data-pread', cache_tests['data'], env: {'CIFSCACHE_IO_ENGINE': 'pread'})
