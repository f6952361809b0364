conform_include = include_directories('include')
conform_lib = static_library(
  'primref_conform',
  files(
    'case_reader.cpp',
    'checker.cpp',
    'compare.cpp',
    'invocation.cpp',
    'subject.cpp',
  ),
  include_directories: conform_include,
  dependencies: [runtime_dep, io_dep],
)
conform_dep = declare_dependency(link_with: conform_lib, include_directories: conform_include, dependencies: [runtime_dep, io_dep])
layers += conform_lib
