graph_include = include_directories('include')
graph_lib = static_library(
  'primref_graph',
  files(
    'builder.cpp',
    'checker.cpp',
    'graph.cpp',
    'op.cpp',
    'range_check.cpp',
    'registry.cpp',
    'signature.cpp',
    'stage.cpp',
    'value.cpp',
    'verifier.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: graph_include,
  dependencies: [core_dep],
)
graph_dep = declare_dependency(link_with: graph_lib, include_directories: graph_include, dependencies: [core_dep])
layers += graph_lib
