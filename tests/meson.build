catch_dep = dependency('catch2', include_type: 'system', required: get_option('tests').disable_auto_if(meson.is_subproject()))
if not catch_dep.found()
  subdir_done()
endif

test_sources = files(
  'api/array_test.cpp',
  'api/threads_test.cpp',
  'conform/bounds_test.cpp',
  'conform/distribution_test.cpp',
  'conform/generate_test.cpp',
  'conform/mutants_test.cpp',
  'conform/golden_test.cpp',
  'conform/known_failures_test.cpp',
  'conform/open_calls_test.cpp',
  'conform/symbolic_test.cpp',
  'core/core_test.cpp',
  'core/size_test.cpp',
  'decomp/accelerator_test.cpp',
  'decomp/drawn_targets_test.cpp',
  'decomp/effects_test.cpp',
  'decomp/explicit_test.cpp',
  'decomp/pass_test.cpp',
  'decomp/property_test.cpp',
  'decomp/regions_test.cpp',
  'io/graph_io_test.cpp',
  'refs/activations_test.cpp',
  'runtime/executor_test.cpp',
  'runtime/replay_test.cpp',
)
test_deps = [api_dep, conform_dep, catch_dep]
subdir('fuzz')
subdir('kernels/cpu')
subdir('kernels/cuda')

shared_module('planted', 'conform/planted.cpp', include_directories: conform_include)

# Tests are mostly assertions, which are slow to optimise and gain nothing from it. They are linked last, so that the
# layers' optimised copies of inline functions win.
tests_lib = static_library(
  'primref_tests',
  test_sources,
  cpp_pch: 'pch/precompiled.h',
  dependencies: test_deps,
  override_options: ['optimization=0'],
  build_by_default: false,
)
# Apart, because it configures Catch2 before it includes it.
tests_main_lib = static_library(
  'primref_tests_main',
  'support/main.cpp',
  dependencies: test_deps,
  override_options: ['optimization=0'],
  build_by_default: false,
)
tests_exe = executable('primref_tests', link_whole: layers + [tests_lib, tests_main_lib], build_by_default: false)
# The tests that also run on a real GPU, in a program that is small enough to carry there.
executable(
  'primref_machine_tests',
  objects: tests_lib.extract_objects(machine_tests),
  link_whole: tests_main_lib,
  dependencies: test_deps,
  build_by_default: false,
)
test('primref', tests_exe, workdir: meson.project_source_root(), timeout: 600)
