foreach file : [
  '__init__.py',
  'aot_graphs.py',
  'build.py',
  'compiling.py',
  'crossing.py',
  'describe.py',
  'devices.py',
  'fallback.py',
  'folding.py',
  'literals.py',
  'pieces.py',
  'placement.py',
  'private.py',
  'retracing.py',
  'runner.py',
  'sizes.py',
  'submodules.py',
]
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/_fx')
endforeach
