# One library of all layers, for pkg-config, CMake and Meson subprojects.
primref_lib = static_library('primref', link_whole: layers, install: true, install_tag: 'devel')

# The headers that the manual and the examples need, by layer.
public_headers = {
  'api': 'array backends',
  'core': 'dtype element elements error half scalar shape size size_facts storage tensor text',
  'decomp': 'check decompose target',
  'graph': 'builder checker graph op range_check registry signature stage value value_range',
  'io': 'files graph_io onnx pictures read_options safetensors stablehlo',
  'kernels/cpu': 'backend',
  'kernels/cuda': 'backend',
  'meta': 'dims layout overlap promotion scatter_checks',
  'prims': 'asserts copies creation forms indexing pointwise prims reductions views',
  'refs': 'refs subscript',
  'runtime': 'backend chain executor',
}
foreach layer, names : public_headers
  foreach name : names.split()
    install_headers('..' / layer / 'include/primref' / layer / name + '.h', subdir: 'primref' / layer)
  endforeach
endforeach
install_headers('../conform/include/primref/backend_abi.h', subdir: 'primref')

import('pkgconfig').generate(
  name: 'primref',
  description: 'Rewrites ATen ops into a few primitives without changing their meaning',
  libraries: ['-L${libdir}', '-lprimref', external_deps, json_dep],
  extra_cflags: '-I' + llvm.get_variable(configtool: 'includedir'),
)

meson.override_dependency('primref', declare_dependency(dependencies: [api_dep, conform_dep, cpu_dep, cuda_dep]))
