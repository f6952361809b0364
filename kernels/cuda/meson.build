subdir('gpu')

prelude = custom_target(
  input: 'device/generated.h',
  output: 'prelude.inc',
  depfile: 'prelude.d',
  command: [
    import('python').find_installation(),
    files('toolchain/embed_header.py'),
    ['@INPUT@', meson.project_source_root() / 'kernels/functors/include', '@OUTPUT@', '@DEPFILE@'],
  ],
)

host_compiler = cpp.cmd_array()[cpp.cmd_array()[0].endswith('ccache') ? 1 : 0]

# All but gpu/ builds without the toolkit, so that the emulation can run the plans and the kernels on the host.
cuda_include = include_directories('include')
cuda_lib = static_library(
  'primref_cuda',
  files(
    'access.cpp',
    'access_plans.cpp',
    'backend.cpp',
    'bag_ops.cpp',
    'checks.cpp',
    'compiler/arena.cpp',
    'compiler/code.cpp',
    'compiler/compiled_plan.cpp',
    'compiler/expr.cpp',
    'compiler/expr_graph.cpp',
    'compiler/fusion.cpp',
    'compiler/import.cpp',
    'compiler/index.cpp',
    'compiler/known_values.cpp',
    'compiler/layers.cpp',
    'compiler/lowered_attention.cpp',
    'compiler/ordering.cpp',
    'compiler/reductions.cpp',
    'compiler/scatters.cpp',
    'compiler/source.cpp',
    'compiler/steps.cpp',
    'emulation/emulation.cpp',
    'emulation/fiber.cpp',
    'emulation/grid.cpp',
    'emulation/host_attention.cpp',
    'emulation/host_compiler.cpp',
    'emulation/host_libraries.cpp',
    'emulation/stream.cpp',
    'fold_plan.cpp',
    'indexing_ops.cpp',
    'libraries/attention_ops.cpp',
    'libraries/layouts.cpp',
    'libraries/libraries.cpp',
    'libraries/own_attention.cpp',
    'libraries/product_ops.cpp',
    'libraries/transform_ops.cpp',
    'machine.cpp',
    'masks.cpp',
    'operands.cpp',
    'pointwise_ops.cpp',
    'reduction_ops.cpp',
    'simple_ops.cpp',
    'sort_ops.cpp',
    'toolchain/disk_cache.cpp',
    'toolchain/translation_unit.cpp',
  ),
  gpu_sources,
  prelude,
  cpp_args: '-DPRIMREF_HOST_COMPILER="@0@"'.format(host_compiler),
  cpp_pch: 'pch/precompiled.h',
  include_directories: cuda_include,
  dependencies: [runtime_dep, functors_dep, io_dep.partial_dependency(includes: true, links: true), dependency('dl'), gpu_deps],
)
cuda_dep = declare_dependency(link_with: cuda_lib, include_directories: cuda_include, dependencies: [runtime_dep, functors_dep])
layers += cuda_lib
