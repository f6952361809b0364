python = import('python').find_installation(pure: false, modules: ['nanobind'], required: get_option('python'))
if not python.found()
  subdir_done()
endif

nanobind_root = run_command(
  python,
  '-c', 'import nanobind, os; print(os.path.dirname(nanobind.__file__))',
  check: true,
).stdout().strip()
# nanobind can keep to the stable ABI from Python 3.12 on.
has_stable_abi = get_option('python.allow_limited_api') and python.language_version().version_compare('>=3.12')
has_stable_abi = has_stable_abi and python.get_variable('Py_GIL_DISABLED', 0) != 1
nanobind_args = []
foreach folder : ['include', 'ext/robin_map/include']
  nanobind_args += ['-isystem', nanobind_root / folder]
endforeach
nanobind_lib = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: [nanobind_args, '-fno-strict-aliasing', '-DNDEBUG', '-w', has_stable_abi ? ['-DPy_LIMITED_API=0x030c0000'] : []],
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
  'lent_weights.cpp',
  'module.cpp',
  'ops.cpp',
  'passes.cpp',
  'pytorch_memory.cpp',
  'tensor.cpp',
  'testing.cpp',
)
subdir('primref')
