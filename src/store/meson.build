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
store_sources += files(
  'attach.c',
  'batch.c',
  'chunk.c',
  'content.c',
  'evict.c',
  'files.c',
  'folder.c',
  'ghost.c',
  'index.c',
  'index_vfs.c',
  'listing.c',
  'load.c',
  'pack.c',
  'queue.c',
  'read.c',
  'read_small.c',
  'seal.c',
  'space.c',
  'state.c',
  'store.c',
  'sweep.c',
  'unit.c',
  'writer.c',
)
store_args = []
if cc.has_header('xxh_x86dispatch.h') and cc.has_function(
  'XXH3_64bits_dispatch',
  dependencies: xxhash,
)
  store_args += '-DHAVE_XXH_DISPATCH'
endif
if get_option('faults')
  store_sources += files('disk_faults.c', 'disk_power.c')
  store_args += '-DCIFSCACHE_FAULTS'
endif

store_needs = [base, dependency('liburing'), dependency('sqlite3', version: '>=3.37')]
store_lib = static_library('store', store_sources, c_args: store_args, dependencies: store_needs)
store = declare_dependency(link_with: store_lib, dependencies: store_needs)
