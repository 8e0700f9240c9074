libfuse = dependency('fuse3', version: '>=3.14', include_type: 'system')

fuse_args = ['-DFUSE_USE_VERSION=312']
# libfuse 3.15 dropped an argument of this call.
if libfuse.version().version_compare('>=3.15')
  fuse_args += '-DHAVE_EXPIRE_ENTRY'
endif

fuse_lib = static_library(
  'fuse_layer',
  'device.c',
  'kernel.c',
  'loop.c',
  'mount.c',
  'mount_point.c',
  'passthrough.c',
  'replay.c',
  'request.c',
  'requests_attributes.c',
  'requests_data.c',
  'requests_locks.c',
  'requests_names.c',
  'requests_replay.c',
  c_args: [fuse_args, fault_args],
  dependencies: [fs, libfuse],
)
fuse_layer = declare_dependency(link_with: fuse_lib, dependencies: [fs, libfuse])
