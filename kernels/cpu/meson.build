cpu_include = include_directories('include')
cpu_deps = [runtime_dep, dependency('openmp')]
cpu_lib = static_library(
  'primref_cpu',
  files(
    'backend.cpp',
    'memory.cpp',
    'threads.cpp',
  ),
  include_directories: cpu_include,
  dependencies: cpu_deps,
)
cpu_dep = declare_dependency(link_with: cpu_lib, include_directories: cpu_include, dependencies: cpu_deps)
layers += cpu_lib
