# Headers only: the CPU backend, nvcc and NVRTC each compile them.
functors_dep = declare_dependency(include_directories: include_directories('include'))
functors_headers = files(
  'include/primref/functors/complex.h',
  'include/primref/functors/elements.h',
  'include/primref/functors/functors.h',
  'include/primref/functors/platform.h',
)
