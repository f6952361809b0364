# One library of all layers, for pkg-config, CMake and Meson subprojects.
primref_lib = static_library('primref', link_whole: layers, install: true, install_tag: 'devel')

header_folders = ['core', 'graph', 'meta', 'prims', 'refs', 'decomp', 'io', 'runtime', 'kernels/cpu', 'kernels/cuda', 'api', 'conform']
foreach folder : header_folders
  install_subdir('..' / folder / 'include' / 'primref', install_dir: get_option('includedir'), install_tag: 'devel')
endforeach

import('pkgconfig').generate(
  name: 'primref',
  description: 'Rewrites ATen ops into a few primitives without changing their meaning',
  libraries: ['-L${libdir}', '-lprimref', external_deps, json_dep],
  extra_cflags: '-I' + llvm.get_variable(configtool: 'includedir'),
)

meson.override_dependency('primref', declare_dependency(dependencies: [api_dep, conform_dep, cpu_dep, cuda_dep]))
