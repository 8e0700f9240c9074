foreach name : ['journal', 'damage', 'threads'] + (get_option('faults') ? ['crash'] : [])
  program = executable(
    'test-' + name,
    'test_' + name + '.c',
    'scratch.c',
    c_args: disk_args,
    dependencies: [journal, cmocka],
  )
  test('journal-' + name, program, env: {'FIXTURES': meson.current_source_dir()})
endforeach
