unit_paths = {'bindir': get_option('prefix') / get_option('bindir')}

# A unit of Type=notify would never become ready without libsystemd.
if systemd.found()
  foreach unit : ['cifscache@.service', 'cifscache-drain.service']
    configure_file(
      input: 'systemd' / unit + '.in',
      output: unit,
      configuration: unit_paths,
      install_dir: 'lib/systemd/system',
    )
  endforeach
  install_symlink(
    'cifscache-drain.service',
    install_dir: 'lib/systemd/system/remote-fs.target.wants',
    pointing_to: '../cifscache-drain.service',
  )
  install_data(
    configure_file(
      input: 'systemd/cifscache-user@.service.in',
      output: 'cifscache-user@.service',
      configuration: unit_paths,
    ),
    install_dir: 'lib/systemd/user',
    rename: 'cifscache@.service',
  )
  configure_file(
    input: 'systemd/cifscache-notify@.service.in',
    output: 'cifscache-notify@.service',
    configuration: unit_paths,
    install_dir: 'lib/systemd/user',
  )
endif

install_data('cifscache-notify', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')

install_data(
  'samba/site-cache.conf',
  'systemd/media.conf',
  'systemd/mnt-media.automount',
  'systemd/mnt-media.mount',
  install_dir: get_option('datadir') / 'doc/cifscache/examples',
)
install_data(
  'completion/cifscachectl.bash',
  install_dir: get_option('datadir') / 'bash-completion/completions',
  rename: 'cifscachectl',
)
install_data(
  'completion/cifscachectl.zsh',
  install_dir: get_option('datadir') / 'zsh/site-functions',
  rename: '_cifscachectl',
)
