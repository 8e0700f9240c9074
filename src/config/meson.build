krb5 = dependency('krb5', include_type: 'system')

config_sources = files(
  'config.c',
  'credentials.c',
  'finish.c',
  'fixed_options.c',
  'kerberos.c',
  'local_path.c',
  'login.c',
  'option_appliers.c',
  'option_help.c',
  'option_table.c',
  'options.c',
  'state_file.c',
  'unc.c',
  'user_text.c',
  'values.c',
)
config_lib = static_library('config', config_sources, dependencies: [base, krb5])
config = declare_dependency(link_with: config_lib, dependencies: [base, krb5])
