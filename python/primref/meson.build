python.extension_module(
  '_core',
  extension_sources,
  cpp_pch: '../pch/precompiled.h',
  dependencies: [nanobind_dep, api_dep, conform_dep, cpu_dep, cuda_dep],
  cpp_args: version_define,
  link_args: hide_static_libraries,
  kwargs: has_stable_abi ? {'limited_api': '3.12'} : {},
  install: true,
  subdir: 'primref',
)

# The copies beside the extension make the build folder importable.
foreach file : ['__init__.py', '_core.pyi', '_schemas.py', 'cuda.py', 'ops.py', 'py.typed', 'torch.py']
  fs.copyfile(file)
  python.install_sources(file, subdir: 'primref')
endforeach
subdir('_fx')
subdir('_jax')
subdir('conform')
subdir('testing')
