prims_include = include_directories('include')
prims_lib = static_library(
  'primref_prims',
  files(
    'asserts.cpp',
    'call_helpers.cpp',
    'control_flow.cpp',
    'convolution.cpp',
    'copies.cpp',
    'creation.cpp',
    'forms.cpp',
    'fourier.cpp',
    'indexing.cpp',
    'pointwise.cpp',
    'prims.cpp',
    'products.cpp',
    'random.cpp',
    'reductions.cpp',
    'reinterpret.cpp',
    'rewrite.cpp',
    'scatter_reduce.cpp',
    'sort.cpp',
    'view_helpers.cpp',
    'views.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: prims_include,
  dependencies: [meta_dep],
)
prims_dep = declare_dependency(link_with: prims_lib, include_directories: prims_include, dependencies: [meta_dep])
layers += prims_lib
