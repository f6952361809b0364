subdir('gpu')

# All but gpu/ builds without the toolkit, so that tests can run the plans and the kernels' bodies on the host.
cuda_include = include_directories('include')
cuda_lib = static_library(
  'primref_cuda',
  files(
    'access.cpp',
    'access_plans.cpp',
    'backend.cpp',
    'bag_ops.cpp',
    'checks.cpp',
    'fold_plan.cpp',
    'indexing_ops.cpp',
    'libraries/layouts.cpp',
    'libraries/libraries.cpp',
    'masks.cpp',
    'pointwise_ops.cpp',
    'simple_ops.cpp',
  ),
  gpu_sources,
  cpp_pch: 'pch/precompiled.h',
  include_directories: cuda_include,
  dependencies: [runtime_dep, functors_dep, gpu_deps],
)
cuda_dep = declare_dependency(link_with: cuda_lib, include_directories: cuda_include, dependencies: [runtime_dep, functors_dep])
layers += cuda_lib
