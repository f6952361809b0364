python = import('python').find_installation(pure: false, modules: ['nanobind'], required: get_option('python'))
if not python.found()
  subdir_done()
endif

nanobind_root = run_command(
  python,
  '-c', 'import nanobind, os; print(os.path.dirname(nanobind.__file__))',
  check: true,
).stdout().strip()
nanobind_args = []
foreach folder : ['include', 'ext/robin_map/include']
  nanobind_args += ['-isystem', nanobind_root / folder]
endforeach
nanobind_lib = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: [nanobind_args, '-fno-strict-aliasing', '-DNDEBUG', '-w'],
  dependencies: python.dependency(),
  gnu_symbol_visibility: 'hidden',
)
nanobind_dep = declare_dependency(compile_args: [nanobind_args, '-DNDEBUG'], link_with: nanobind_lib)

extension_sources = files(
  'caller.cpp',
  'conform.cpp',
  'cuda.cpp',
  'dlpack.cpp',
  'graph.cpp',
  'module.cpp',
  'ops.cpp',
  'passes.cpp',
  'tensor.cpp',
)
subdir('primref')
