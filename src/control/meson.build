jansson = dependency('jansson', version: '>=2.11')
libmount = dependency('mount', include_type: 'system')

# cifscachectl links only this half.
control_client_lib = static_library(
  'control_client',
  'client.c',
  'mount_table.c',
  'protocol.c',
  'restart.c',
  dependencies: [config, jansson, libmount],
)
control_client = declare_dependency(
  link_with: control_client_lib,
  dependencies: [config, jansson, libmount],
)

control_lib = static_library(
  'control',
  'metrics.c',
  'report.c',
  'request.c',
  'serve.c',
  'server.c',
  dependencies: control_client,
)
control = declare_dependency(link_with: control_lib, dependencies: control_client)
