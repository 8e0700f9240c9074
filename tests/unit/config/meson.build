foreach name : ['credentials', 'options', 'places']
  program = executable('test-' + name, 'test_' + name + '.c', 'parse.c', dependencies: [config, cmocka])
  test('config-' + name, program)
endforeach
