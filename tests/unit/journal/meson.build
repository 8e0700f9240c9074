journal_tests = {}
foreach name : ['disk', 'journal', 'damage', 'threads'] + (get_option('faults') ? ['crash'] : [])
  program = executable(
    'test-' + name,
    'test_' + name + '.c',
    'scratch.c',
    c_args: store_args,
    dependencies: [store, cmocka],
  )
  journal_tests += {name: program}
  test('journal-' + name, program, env: {'FIXTURES': meson.current_source_dir()})
endforeach
test('journal-disk-pread', journal_tests['disk'], env: {'CIFSCACHE_IO_ENGINE': 'pread'})
