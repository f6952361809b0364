api_include = include_directories('include')
api_lib = static_library(
  'primref_api',
  files(
    'array.cpp',
    'backends.cpp',
  ),
  include_directories: api_include,
  dependencies: [runtime_dep, cpu_dep, cuda_dep],
)
api_dep = declare_dependency(link_with: api_lib, include_directories: api_include, dependencies: [runtime_dep])
layers += api_lib
