test_sources += files(
  'cases_test.cpp',
  'host_libraries.cpp',
  'host_machine.cpp',
  'offsets_test.cpp',
  'paths_test.cpp',
  'refusals_test.cpp',
  'rig.cpp',
  'simple_ops_test.cpp',
)
test_deps += [cuda_dep, declare_dependency(include_directories: include_directories('../../../kernels'))]
