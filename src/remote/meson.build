remote_lib = static_library(
  'remote',
  'barrier.c',
  'compounds.c',
  'dispatch.c',
  'growth.c',
  'health.c',
  'ipc/arena.c',
  'ipc/identity.c',
  'ipc/message.c',
  'ipc/names.c',
  'ipc/spawner.c',
  'job.c',
  'link.c',
  'login_failure.c',
  'logins.c',
  'loss.c',
  'placement.c',
  'remote.c',
  'replies.c',
  'routes.c',
  'thread.c',
  'watch.c',
  'worker.c',
  c_args: [
    '-DINSTALLED_WORKER_DIR="@0@"'.format(get_option('prefix') / worker_dir),
    '-DINSTALLED_PREFIX="@0@"'.format(get_option('prefix')),
    fault_args,
  ],
  dependencies: [base, config],
)
remote = declare_dependency(link_with: remote_lib, dependencies: [base, config])
# For tests, with the private headers.
remote_internals = declare_dependency(dependencies: remote, include_directories: '.')
