test('profile', executable('test-profile', 'test_profile.c', dependencies: [base, cmocka]))
