executable(
  'cifscache-mount',
  'mount/arguments.c',
  'mount/background.c',
  'mount/daemon.c',
  'mount/guardian.c',
  'mount/janitor.c',
  'mount/main.c',
  'mount/recipe.c',
  'mount/remount.c',
  'mount/succession.c',
  'mount/service.c',
  dependencies: [control, fuse_layer, fs, systemd],
  install: true,
)

# mount(8) looks for mount.TYPE. Without the second name, mount.fuse3 would take fuse.cifscache.
sbin_to_bin = get_option('prefix') / get_option('bindir')
foreach helper : ['mount.cifscache', 'mount.fuse.cifscache']
  install_symlink(
    helper,
    install_dir: get_option('sbindir'),
    pointing_to: sbin_to_bin / 'cifscache-mount',
  )
endforeach
if get_option('prefix') / get_option('sbindir') not in ['/sbin', '/usr/sbin']
  message('mount(8) looks for helpers in /sbin only: for fstab, use --prefix=/usr or --sbindir=/usr/sbin')
endif

executable(
  'cifscachectl',
  'ctl/caches.c',
  'ctl/check.c',
  'ctl/conflicts.c',
  'ctl/copies.c',
  'ctl/events.c',
  'ctl/export.c',
  'ctl/figures.c',
  'ctl/job.c',
  'ctl/ls.c',
  'ctl/main.c',
  'ctl/path_list.c',
  'ctl/progress.c',
  'ctl/restart.c',
  'ctl/screen.c',
  'ctl/snapshots.c',
  'ctl/status.c',
  'ctl/targets.c',
  'ctl/top.c',
  dependencies: [control_client, fs],
  install: true,
)
