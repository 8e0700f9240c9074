cmocka = dependency('cmocka')

subdir('fuzz')
subdir('relay')
subdir('unit/journal')
subdir('unit/store')
