store_sources = files('disk.c')
store_sources += files(
  'journal.c',
  'journal_format.c',
  'journal_load.c',
  'journal_open.c',
  'journal_reclaim.c',
  'journal_segment.c',
  'journal_sync.c',
)
store_args = []
if get_option('faults')
  store_sources += files('disk_faults.c', 'disk_power.c')
  store_args += '-DCIFSCACHE_FAULTS'
endif

store_needs = [base, dependency('liburing')]
store_lib = static_library('store', store_sources, c_args: store_args, dependencies: store_needs)
store = declare_dependency(link_with: store_lib, dependencies: store_needs)
