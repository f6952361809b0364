refs_include = include_directories('include')
refs_lib = static_library(
  'primref_refs',
  files(
    'activations.cpp',
    'conversions.cpp',
    'coordinates.cpp',
    'embedding.cpp',
    'embedding_bag.cpp',
    'factories.cpp',
    'gather_scatter.cpp',
    'guards.cpp',
    'index_along.cpp',
    'index_variants.cpp',
    'joining.cpp',
    'linear_algebra.cpp',
    'masked.cpp',
    'refs.cpp',
    'reshaping.cpp',
    'statistics.cpp',
    'subscript.cpp',
    'take_put.cpp',
    'view_scatter.cpp',
  ),
  include_directories: refs_include,
  dependencies: [prims_dep],
)
refs_dep = declare_dependency(link_with: refs_lib, include_directories: refs_include, dependencies: [prims_dep])
layers += refs_lib
