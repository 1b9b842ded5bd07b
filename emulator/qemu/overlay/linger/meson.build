specific_ss.add(files(
  'devices.c',
  'disk.c',
  'elastic.c',
  'machine.c',
  'memory.c',
  'pass.c',
  'pauses.c',
  'probes.c',
  'sampling.c',
  'state.c',
  'strings.c',
))

linger_link_args = [
  '-Wl,-Bsymbolic',
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
]
