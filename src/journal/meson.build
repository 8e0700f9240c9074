journal_lib = static_library(
  'journal',
  'format.c',
  'journal.c',
  'load.c',
  'open.c',
  'reclaim.c',
  'segment.c',
  'sync.c',
  dependencies: disk,
)
journal = declare_dependency(link_with: journal_lib, dependencies: disk)
