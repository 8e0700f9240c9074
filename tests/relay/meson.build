# Never sanitized: it stands for the network, and must be as quick in every build.
executable(
  'relay',
  'census.c',
  'corrupt.c',
  'habits.c',
  'main.c',
  'relay.c',
  dependencies: glib,
  override_options: ['b_sanitize=none', 'optimization=2'],
)
