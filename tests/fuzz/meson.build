# Each NAME.c here is a libFuzzer target, with the layers that it needs; corpus/NAME/ holds its seeds.
# `tests/run --full` runs them. Other builds only compile them, so that they keep up with the code.
fuzz_targets = {
  'control': [control],
  'credentials': [config],
  'journal': [journal],
  'options': [config],
  'smb2_reply': [smb2_parser],
  'symlink': [fs],
  'unc': [config],
  'worker_message': [remote_internals],
}

fuzzers = []
foreach name, layers : fuzz_targets
  if get_option('fuzz')
    fuzzers += executable(
      'fuzz-' + name,
      name + '.c',
      dependencies: layers,
      link_args: '-fsanitize=fuzzer',
    )
  else
    static_library('fuzz-' + name, name + '.c', dependencies: layers)
  endif
endforeach
if fuzzers.length() > 0
  alias_target('fuzzers', fuzzers)
endif
