test('control-wire', executable('test-wire', 'test_wire.c', dependencies: [control, cmocka]))
