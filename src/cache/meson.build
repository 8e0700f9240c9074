cache_sources = files(
  'attach.c',
  'batch.c',
  'chunk.c',
  'content.c',
  'evict.c',
  'eviction_unit.c',
  'ghost.c',
  'listing.c',
  'load.c',
  'pack.c',
  'queue.c',
  'read.c',
  'read_small.c',
  'space.c',
  'state.c',
  'storage/files.c',
  'storage/folder.c',
  'storage/index.c',
  'storage/index_vfs.c',
  'storage/usage.c',
  'cache.c',
  'sweep.c',
  'trim.c',
  'verify.c',
  'writer.c',
)
cache_args = []
if cc.has_header('xxh_x86dispatch.h') and cc.has_function(
  'XXH3_64bits_dispatch',
  dependencies: xxhash,
)
  cache_args += '-DHAVE_XXH_DISPATCH'
endif

cache_needs = [disk, dependency('sqlite3', version: '>=3.37')]
cache_lib = static_library('cache', cache_sources, c_args: cache_args, dependencies: cache_needs)
cache = declare_dependency(link_with: cache_lib, dependencies: cache_needs)
