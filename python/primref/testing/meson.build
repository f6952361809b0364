foreach file : [
  '__init__.py',
  'cases.py',
  'comparison.py',
  'custom_ops.py',
  'definitions.py',
  'domains.py',
  'explanation.py',
  'layouts.py',
  'memory.py',
  'oracle.py',
  'plan.py',
  'report.py',
  'script.py',
  'search.py',
  'sizes.py',
  'subject.py',
  'tracing.py',
  'trials.py',
  'values.py',
]
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/testing')
endforeach
