meta_include = include_directories('include')
meta_lib = static_library(
  'primref_meta',
  files(
    'dims.cpp',
    'graph_builder.cpp',
    'index_plan.cpp',
    'layout.cpp',
    'overlap.cpp',
    'promotion.cpp',
    'region_building.cpp',
    'scatter_checks.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: meta_include,
  dependencies: [graph_dep],
)
meta_dep = declare_dependency(link_with: meta_lib, include_directories: meta_include, dependencies: [graph_dep])
layers += meta_lib
