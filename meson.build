project(
  'cifscache',
  'c',
  version: '0.2.0',
  license: 'GPL-3.0-or-later',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DCIFSCACHE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wmissing-prototypes',
  language: 'c',
)
if get_option('checks')
  add_project_arguments('-DCIFSCACHE_CHECKS', language: 'c')
endif

headers = include_directories('include')
glib = dependency('glib-2.0', version: '>=2.68', include_type: 'system')
threads = dependency('threads')
xxhash = dependency('libxxhash')
systemd = dependency('libsystemd', required: get_option('systemd'))
if systemd.found()
  add_project_arguments('-DHAVE_SYSTEMD', language: 'c')
endif

# One static library a layer, lowest first: a layer can name only those above it in this list.
subdir('src/base')
subdir('src/config')
subdir('src/worker')
subdir('src/remote')
subdir('src/disk')
subdir('src/cache')
subdir('src/journal')
subdir('src/fs')
subdir('src/fuse')
subdir('src/control')
subdir('src/cmd')
subdir('man')
subdir('contrib')
if get_option('tests')
  subdir('tests')
endif
