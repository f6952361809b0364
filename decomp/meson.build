decomp_include = include_directories('include')
decomp_lib = static_library(
  'primref_decomp',
  files(
    'addresses.cpp',
    'bind_sizes.cpp',
    'check.cpp',
    'clean_up.cpp',
    'core_aten.cpp',
    'dead_nodes.cpp',
    'decompose.cpp',
    'fit.cpp',
    'functionalize.cpp',
    'host_conversions.cpp',
    'index_adapter.cpp',
    'index_facts.cpp',
    'lower.cpp',
    'narrow.cpp',
    'one_axis.cpp',
    'rewriter.cpp',
    'target.cpp',
    'value_fit.cpp',
    'value_ranges.cpp',
    'values_only.cpp',
    'verdict.cpp',
    'within_limit.cpp',
    'workarounds.cpp',
  ),
  include_directories: decomp_include,
  dependencies: [refs_dep],
)
decomp_dep = declare_dependency(link_with: decomp_lib, include_directories: decomp_include, dependencies: [refs_dep])
layers += decomp_lib
