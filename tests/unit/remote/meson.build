foreach name : ['health', 'intent', 'link', 'message', 'names', 'schedule']
  program = executable(
    'test-' + name,
    'test_' + name + '.c',
    'puppets.c',
    dependencies: [remote_internals, cmocka],
  )
  test('remote-' + name, program)
endforeach
