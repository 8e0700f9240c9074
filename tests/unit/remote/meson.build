foreach name : ['arena', 'link', 'message', 'names']
  program = executable(
    'test-' + name,
    'test_' + name + '.c',
    dependencies: [remote_internals, cmocka],
  )
  test('remote-' + name, program)
endforeach

# The puppets take the place of the spawner at link time, and the stage that of the clock.
remote_puppets = static_library(
  'remote-puppets',
  'puppets.c',
  'stage.c',
  dependencies: [remote_internals, cmocka],
)
foreach name : ['growth', 'health', 'intent', 'replies', 'routes', 'schedule']
  program = executable(
    'test-' + name,
    'test_' + name + '.c',
    link_args: '-Wl,--wrap=clock_now,--wrap=poll,--wrap=__poll_chk',
    link_whole: remote_puppets,
    dependencies: [remote_internals, cmocka],
  )
  test('remote-' + name, program)
endforeach
