test('control-protocol', executable('test-protocol', 'test_protocol.c', dependencies: [control, cmocka]))
