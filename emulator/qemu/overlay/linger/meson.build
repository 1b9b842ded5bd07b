specific_ss.add(files(
  'devices.c',
  'disk.c',
  'dma.c',
  'elastic.c',
  'machine.c',
  'memory.c',
  'pass.c',
  'pauses.c',
  'power.c',
  'probes.c',
  'sampling.c',
  'state.c',
  'strings.c',
  'turns.c',
))

linger_link_args = [
  '-Wl,-Bsymbolic',
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
]
