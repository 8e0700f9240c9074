libfuse = dependency('fuse3', version: '>=3.12', include_type: 'system')

fuse_args = ['-DFUSE_USE_VERSION=312']
# libfuse 3.15 dropped an argument of this call, which 3.13 had added.
if libfuse.version().version_compare('>=3.15')
  fuse_args += '-DHAVE_EXPIRE_ENTRY'
elif libfuse.version().version_compare('>=3.13')
  fuse_args += '-DHAVE_EXPIRE_ENTRY_FLAGS'
endif

fuse_lib = static_library(
  'fuse_layer',
  'guardian.c',
  'kernel.c',
  'loop.c',
  'mount.c',
  'mount_point.c',
  'passthrough.c',
  'request.c',
  'requests_data.c',
  'requests_names.c',
  c_args: fuse_args,
  dependencies: [fs, libfuse],
)
fuse_layer = declare_dependency(link_with: fuse_lib, dependencies: [fs, libfuse])
