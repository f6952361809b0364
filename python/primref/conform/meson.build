foreach file : ['__init__.py', 'eager.py', 'worker.py']
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref/conform')
endforeach
