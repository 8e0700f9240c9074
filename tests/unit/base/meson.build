test('profile', executable('test-profile', 'test_profile.c', dependencies: [base, cmocka]))
test('locks', executable('test-locks', 'test_locks.c', dependencies: [smb2_parser, cmocka]))
