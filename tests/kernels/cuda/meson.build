test_sources += files(
  'cases_test.cpp',
  'host_machine.cpp',
)
test_deps += [cuda_dep, declare_dependency(include_directories: include_directories('../../../kernels'))]
