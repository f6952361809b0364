test_sources = files('support/main.cpp')
test_deps = [api_dep, conform_dep, dependency('catch2', include_type: 'system')]
subdir('kernels/cpu')
subdir('kernels/cuda')

# Tests are mostly assertions, which are slow to optimise and gain nothing from it.
executable(
  'primref_tests',
  test_sources,
  dependencies: test_deps,
  override_options: ['optimization=0'],
  build_by_default: false,
)
