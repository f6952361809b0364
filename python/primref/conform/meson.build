foreach file : [
  '__init__.py',
  'compiled.py',
  'decompositions.py',
  'eager.py',
  'executorch.py',
  'onnx_runtime.py',
  'traced.py',
  'worker.py',
]
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/conform')
endforeach
