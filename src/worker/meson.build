smbclient = dependency('smbclient', include_type: 'system')
worker_dir = get_option('libexecdir') / 'cifscache'
fault_args = get_option('faults') ? ['-DCIFSCACHE_FAULTS'] : []

worker_sources = files(
  'channel.c',
  'files.c',
  'login.c',
  'namespace.c',
  'notify.c',
  'overrides.c',
  'serve.c',
  'session.c',
  'sockets.c',
  'zygote.c',
)
if get_option('faults')
  worker_sources += files('faults.c')
endif

worker = executable(
  'cifscache-worker',
  worker_sources,
  c_args: fault_args,
  dependencies: [base, smbclient, cc.find_library('dl', required: false)],
  # The libraries must find the functions that this program puts in place of theirs.
  export_dynamic: true,
  install: true,
  install_dir: worker_dir,
)
