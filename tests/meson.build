cmocka = dependency('cmocka')

subdir('fuzz')
subdir('relay')
