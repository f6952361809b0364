test_deps += [cpu_dep, declare_dependency(include_directories: '../../../kernels/cpu'), highway_dep, highway_targets_dep, dependency('openmp')]
test_sources += files(
  'chain_planning_test.cpp',
  'chain_runs.cpp',
  'chains_test.cpp',
  'gather_test.cpp',
  'gathered_sums_test.cpp',
  'harness.cpp',
  'limits_test.cpp',
  'networks_test.cpp',
  'plan_test.cpp',
  'random_chains_test.cpp',
  'scatter_test.cpp',
  'simple_prims_test.cpp',
)
