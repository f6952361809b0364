machine_tests = files(
  'compiler_test.cpp',
  'machine_test.cpp',
  'planned_runs.cpp',
  'random_plans_test.cpp',
  'recorded_calls_test.cpp',
)
test_sources += files(
  'attention_test.cpp',
  'cases_test.cpp',
  'emulation_test.cpp',
  'functors_test.cpp',
  'libraries_test.cpp',
  'lines_test.cpp',
  'offsets_test.cpp',
  'paths_test.cpp',
  'refusals_test.cpp',
  'rig.cpp',
  'simple_ops_test.cpp',
)
test_sources += machine_tests
if cudart.found()
  test_sources += files('loader_test.cpp')
endif
test_deps += [cuda_dep, declare_dependency(include_directories: include_directories('../../../kernels'))]
