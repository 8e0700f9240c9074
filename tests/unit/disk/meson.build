program = executable('test-disk', 'test_disk.c', dependencies: [disk, cmocka])
test('disk', program)
test('disk-pread', program, env: {'CIFSCACHE_IO_ENGINE': 'pread'})
