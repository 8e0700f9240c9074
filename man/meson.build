scdoc = find_program('scdoc', native: true)

foreach page : [['cifscache-mount', '8'], ['cifscachectl', '1'], ['cifscache', '7']]
  custom_target(
    input: '@0@.@1@.scd'.format(page[0], page[1]),
    output: '@BASENAME@',
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page[1],
  )
endforeach
install_symlink(
  'cifscache-notify.1',
  install_dir: get_option('mandir') / 'man1',
  pointing_to: 'cifscachectl.1',
)
foreach helper : ['mount.cifscache.8', 'mount.fuse.cifscache.8']
  install_symlink(helper, install_dir: get_option('mandir') / 'man8', pointing_to: 'cifscache-mount.8')
endforeach
