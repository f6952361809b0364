configure_file(input: embedded_text, output: 'pytorch_schemas.txt.inc', configuration: {'TEXT': fs.read('pytorch_schemas.txt')})

graph_include = include_directories('include')
graph_lib = static_library(
  'primref_graph',
  files(
    'builder.cpp',
    'checker.cpp',
    'effects.cpp',
    'graph.cpp',
    'handles.cpp',
    'op.cpp',
    'range_check.cpp',
    'regions.cpp',
    'registry.cpp',
    'schemas.cpp',
    'signature.cpp',
    'stage.cpp',
    'unknown_op.cpp',
    'value.cpp',
    'value_range.cpp',
    'verifier.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: graph_include,
  dependencies: [core_dep],
)
graph_dep = declare_dependency(link_with: graph_lib, include_directories: graph_include, dependencies: [core_dep])
layers += graph_lib
