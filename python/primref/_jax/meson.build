foreach file : ['__init__.py', 'function.py', 'module_call.py']
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/_jax')
endforeach
