cpu_include = include_directories('include')
cpu_lib = static_library(
  'primref_cpu',
  files(
    'backend.cpp',
  ),
  include_directories: cpu_include,
  dependencies: [runtime_dep],
)
cpu_dep = declare_dependency(link_with: cpu_lib, include_directories: cpu_include, dependencies: [runtime_dep])
layers += cpu_lib
