foreach file : [
  '__init__.py',
  'build.py',
  'describe.py',
  'devices.py',
  'literals.py',
  'private.py',
  'running.py',
  'sizes.py',
]
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/_fx')
endforeach
