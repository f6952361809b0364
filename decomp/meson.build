decomp_include = include_directories('include')
decomp_lib = static_library(
  'primref_decomp',
  files(
    'analysis/index_facts.cpp',
    'analysis/value_ranges.cpp',
    'clean/clean_up.cpp',
    'clean/dead_nodes.cpp',
    'decompose.cpp',
    'functional/functionalize.cpp',
    'lower/index_adapter.cpp',
    'lower/lower.cpp',
    'lower/one_axis.cpp',
    'lower/within_limit.cpp',
    'lower/workarounds.cpp',
    'rewriter.cpp',
    'target/check.cpp',
    'target/core_aten.cpp',
    'target/fit.cpp',
    'target/target.cpp',
    'target/value_fit.cpp',
    'values/addresses.cpp',
    'values/bind_sizes.cpp',
    'values/host_conversions.cpp',
    'values/narrow.cpp',
    'values/values_only.cpp',
    'values/verdict.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: decomp_include,
  dependencies: [refs_dep],
)
decomp_dep = declare_dependency(link_with: decomp_lib, include_directories: decomp_include, dependencies: [refs_dep])
layers += decomp_lib
