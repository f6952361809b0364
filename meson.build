project(
  'primref',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: [
    'cpp_std=c++20',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'pkgconfig.relocatable=true',
  ],
)

fs = import('fs')
cpp = meson.get_compiler('cpp')
# Contraction to fused multiply-adds would make results depend on the instruction set.
add_project_arguments('-ffp-contract=off', '-Wno-missing-field-initializers', language: 'cpp')
# Position-independent code could otherwise not inline a function of its own file.
add_project_arguments('-fno-semantic-interposition', language: 'cpp')
version_define = '-DPRIMREF_VERSION="@0@"'.format(meson.project_version())
# A host may bring its own LLVM, so the one that is linked here stays out of sight.
hide_static_libraries = '-Wl,--exclude-libs,ALL'

subdir('packaging/requirements')

# The archives are linked by their paths. LLVM's folder must stay off the search path, because its libgomp.so is another
# OpenMP runtime than the one that PyTorch loads.
llvm = dependency('llvm', method: 'config-tool', modules: ['support'], static: true, include_type: 'system')
llvm_libraries = [dependency('threads')]
foreach name : ['LLVMSupport', 'LLVMDemangle']
  llvm_libraries += cpp.find_library(name, dirs: llvm.get_variable(configtool: 'libdir'), static: true)
endforeach
llvm_libraries += cpp.find_library('tinfo', required: false)
llvm_dep = declare_dependency(dependencies: [llvm.partial_dependency(compile_args: true, includes: true), llvm_libraries])
fmt_dep = dependency('fmt', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
zip_dep = dependency('libzip', include_type: 'system')

# Configured with a file's TEXT, this is a string literal for C++ to #include.
embedded_text = files('io/embedded_text.inc.in')

# Each folder is one library, and sees only the headers of the folders that it depends on.
# Its pch/precompiled.h lists the headers that most of its files use. Files still include all that they need.
layers = []
# What a program that links the layers needs besides them.
external_deps = [llvm_libraries, fmt_dep, zip_dep]
subdir('core')
subdir('graph')
subdir('meta')
subdir('prims')
subdir('refs')
subdir('decomp')
subdir('io')
subdir('pass')
subdir('packaging/cmake')
if get_option('pass_only')
  subdir_done()
endif
subdir('runtime')
subdir('kernels')
subdir('api')
subdir('conform')

subdir('cli')
subdir('python')
subdir('tests')
subdir('packaging')

# A wheel's data folder is its prefix, which pyproject.toml says by setting datadir to '.'.
data_folder = get_option('datadir') / (get_option('datadir') == '.' ? 'share/primref' : 'primref')
primref_exe = executable(
  'primref',
  cli_sources,
  cpp_pch: 'cli/pch/precompiled.h',
  dependencies: cli_deps,
  cpp_args: [
    version_define,
    '-DPRIMREF_GOLDEN_FROM_BIN="../@0@"'.format(data_folder / 'golden'),
    '-DPRIMREF_GOLDEN_FROM_BUILD="@0@"'.format(fs.relative_to(meson.current_source_dir() / 'golden', meson.current_build_dir())),
  ],
  install: true,
  install_tag: 'runtime',
)
executable('demo', 'examples/demo.cpp', dependencies: [reading_dep, runtime_dep], build_by_default: false)
install_subdir('golden', install_dir: data_folder, install_tag: 'runtime')
install_subdir('targets', install_dir: data_folder, install_tag: 'runtime')
