# Never sanitized: it stands for the network, and must be as quick in every build.
executable(
  'relay',
  'accounts.c',
  'attributes.c',
  'census.c',
  'corrupt.c',
  'files.c',
  'habits.c',
  'main.c',
  'relay.c',
  'reparse.c',
  dependencies: glib,
  override_options: ['b_sanitize=none', 'optimization=2'],
)
