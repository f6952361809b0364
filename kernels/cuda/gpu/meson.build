# nvcc runs as a plain command. Meson's own CUDA language would take over linking, and pass the sanitizers' flags on.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
cudart = dependency('', required: false)
# C++20 came with CUDA 12.
is_recent = nvcc.found() and run_command(nvcc, '--help', check: false).stdout().contains('c++20')
if nvcc.found() and not is_recent
  complaint = '@0@ is too old for C++20. The CUDA backend needs CUDA 12 or later'.format(nvcc.full_path())
  assert(not get_option('cuda').enabled(), complaint)
  warning(complaint + ', so it is left out')
elif nvcc.found()
  # The nvcc on PATH may be a wrapper in another folder, so it is asked where the real one is.
  steps = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: true).stderr()
  toolkit = fs.parent(steps.split('_HERE_=')[1].split('\n')[0])
  cudart = cpp.find_library(
    'cudart_static',
    dirs: [toolkit / 'lib64', toolkit / 'lib'],
    # A toolkit can be installed in parts.
    has_headers: ['cublasLt.h', 'cufftXt.h', 'nvrtc.h'],
    header_args: ['-isystem', toolkit / 'include'],
    required: get_option('cuda'),
  )
endif

gpu_sources = files('absent.cpp')
gpu_deps = []
if cudart.found()
  # A relative path lets checkouts share ccache's entries.
  root = fs.relative_to(meson.project_source_root(), meson.global_build_root())
  ccache = find_program('ccache', required: false)
  gpu_sources = files('functions.cpp', 'gpu.cpp', 'loader.cpp', 'nvrtc.cpp', 'recording.cpp')
  gpu_sources += files(
    'nvidia/attention.cpp',
    'nvidia/convolutions.cpp',
    'nvidia/cudnn_graphs.cpp',
    'nvidia/nvidia.cpp',
    'nvidia/products.cpp',
    'nvidia/transforms.cpp',
  )
  foreach name : ['attention', 'cub', 'folds', 'lines', 'moves', 'plain_products', 'pointwise']
    own_flags = name == 'cub' ? [] : ['-Xptxas=--warn-on-spills']
    gpu_sources += custom_target(
      input: name + '.cu',
      output: name + '.o',
      depfile: name + '.d',
      command: [
        ccache.found() ? [ccache] : [],
        nvcc,
        ['-std=c++20', '-O2', '--expt-relaxed-constexpr', '-fmad=false', '-Xcompiler=-fPIC,-fvisibility=hidden'],
        ['-gencode=arch=compute_80,code=sm_80', '-gencode=arch=compute_90,code=[sm_90,compute_90]'],
        [own_flags, f'-I@root@/core/include', f'-I@root@/kernels/functors/include'],
        ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
      ],
    )
  endforeach
  runtime_libraries = [cudart, dependency('threads'), dependency('dl'), cpp.find_library('rt')]
  gpu_deps = [runtime_libraries, declare_dependency(compile_args: ['-isystem', toolkit / 'include'])]
  external_deps += runtime_libraries
endif
