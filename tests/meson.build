cmocka = dependency('cmocka')

subdir('fuzz')
subdir('relay')
subdir('unit/config')
subdir('unit/control')
subdir('unit/journal')
subdir('unit/remote')
subdir('unit/store')
