foreach file : [
  '__init__.py',
  'arrays.py',
  'compiled.py',
  'decompositions.py',
  'eager.py',
  'executorch.py',
  'iree.py',
  'mirror.py',
  'onnx.py',
  'onnx_runtime.py',
  'stablehlo.py',
  'traced.py',
  'worker.py',
  'xla.py',
]
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/conform')
endforeach
