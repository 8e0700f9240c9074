smbclient = dependency('smbclient', include_type: 'system')

# The worker overrides private functions of Samba, whose version pkg-config does not tell.
oldest_samba = '4.17'
first_unchecked_samba = '4.23'
if meson.can_run_host_binaries()
  samba_version = cc.run(
    '''#include <stdio.h>
       #include <libsmbclient.h>
       int main(void) { return puts(smbc_version()) < 0; }''',
    dependencies: smbclient,
    name: 'smbc_version()',
  ).stdout().strip()
  if samba_version.version_compare('<' + oldest_samba)
    error('Samba @0@ or later is needed, found @1@'.format(oldest_samba, samba_version))
  elif samba_version.version_compare('>=' + first_unchecked_samba)
    warning('The worker is unchecked against Samba @0@: run tests/run'.format(samba_version))
  endif
endif

worker_dir = get_option('libexecdir') / 'cifscache'
fault_args = get_option('faults') ? ['-DCIFSCACHE_FAULTS'] : []

worker_sources = files(
  'base/ipc.c',
  'base/ntstatus.c',
  'base/sockets.c',
  'library/backend.c',
  'library/files.c',
  'library/intent.c',
  'library/namespace.c',
  'library/notify.c',
  'samba/check.c',
  'samba/login.c',
  'samba/overrides.c',
  'samba/session.c',
  'samba/transport.c',
  'smb2/answer.c',
  'smb2/backend.c',
  'smb2/chain.c',
  'smb2/copy.c',
  'smb2/details.c',
  'smb2/encode.c',
  'smb2/handles.c',
  'smb2/link.c',
  'smb2/lock.c',
  'smb2/message.c',
  'smb2/names.c',
  'smb2/pause.c',
  'smb2/read.c',
  'smb2/referral.c',
  'smb2/watch.c',
  'smb2/write.c',
  'serve.c',
  'zygote.c',
)
if get_option('faults')
  worker_sources += files('faults.c')
endif

smb2_parser = declare_dependency(
  sources: files('samba/challenge.c', 'smb2/lock_plan.c', 'smb2/parse.c'),
  include_directories: '.',
  dependencies: base,
)

worker = executable(
  'cifscache-worker',
  worker_sources,
  c_args: fault_args + ['-DOLDEST_SAMBA="@0@"'.format(oldest_samba)],
  dependencies: [smb2_parser, smbclient, cc.find_library('dl', required: false)],
  # The libraries must find the functions that this program puts in place of theirs.
  export_dynamic: true,
  install: true,
  install_dir: worker_dir,
)
