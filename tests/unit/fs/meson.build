# The fake takes the place of src/remote at link time.
fs_rig = static_library(
  'fs-rig',
  'driver.c',
  'driver_mount.c',
  'fake/pool.c',
  'fake/remote.c',
  'fake/requests.c',
  'fake/server.c',
  'fake/traps.c',
  'rig.c',
  dependencies: [base, cmocka],
)
foreach name : ['trust', 'uploader', 'sweeps', 'order', 'conflicts', 'requests', 'pages']
  program = executable(
    'test-fs-' + name,
    'test_' + name + '.c',
    c_args: disk_args,
    link_whole: fs_rig,
    dependencies: [fs_policy, cmocka],
  )
  test('fs-' + name, program, timeout: 120)
endforeach
