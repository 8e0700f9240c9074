store_tests = {}
foreach name : ['data', 'entries']
  program = executable(
    'test-store-' + name,
    'test_' + name + '.c',
    'cache.c',
    c_args: store_args,
    dependencies: [store, cmocka],
  )
  store_tests += {name: program}
  test('store-' + name, program, env: {'FIXTURES': meson.current_source_dir()}, timeout: 120)
endforeach
