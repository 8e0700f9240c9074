disk_sources = files('disk.c')
disk_args = []
if get_option('faults')
  disk_sources += files('faults.c', 'power.c')
  disk_args += '-DCIFSCACHE_FAULTS'
endif

disk_needs = [base, dependency('liburing')]
disk_lib = static_library('disk', disk_sources, c_args: disk_args, dependencies: disk_needs)
disk = declare_dependency(link_with: disk_lib, dependencies: disk_needs)
