cmocka = dependency('cmocka')

subdir('fuzz')
subdir('relay')
subdir('unit/base')
subdir('unit/cache')
subdir('unit/config')
subdir('unit/control')
subdir('unit/disk')
subdir('unit/fs')
subdir('unit/journal')
subdir('unit/remote')

# The benchmark builds its own copy. This one is for the linters.
shared_module('lock-probe', 'bench/lock_probe.c', build_by_default: false)
