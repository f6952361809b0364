decomp_include = include_directories('include')
decomp_lib = static_library(
  'primref_decomp',
  files(
    'check.cpp',
    'clean_up.cpp',
    'core_aten.cpp',
    'dead_nodes.cpp',
    'decompose.cpp',
    'fit.cpp',
    'functionalize.cpp',
    'index_adapter.cpp',
    'index_facts.cpp',
    'lower.cpp',
    'rewriter.cpp',
    'target.cpp',
    'workarounds.cpp',
  ),
  include_directories: decomp_include,
  dependencies: [refs_dep],
)
decomp_dep = declare_dependency(link_with: decomp_lib, include_directories: decomp_include, dependencies: [refs_dep])
layers += decomp_lib
