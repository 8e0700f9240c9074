base_lib = static_library(
  'base',
  'attr.c',
  'buffer.c',
  'byte_ranges.c',
  'check.c',
  'clock.c',
  'ledger.c',
  'lock_ranges.c',
  'log.c',
  'path.c',
  'profile.c',
  'seqpacket.c',
  'tasks.c',
  'xattrs.c',
  include_directories: headers,
  dependencies: [glib, threads, xxhash],
)
base = declare_dependency(
  link_with: base_lib,
  include_directories: headers,
  dependencies: [glib, threads, xxhash],
)
