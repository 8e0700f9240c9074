cmocka = dependency('cmocka')

subdir('relay')
