project(
  'primref',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
# Contraction to fused multiply-adds would make results depend on the instruction set.
add_project_arguments('-ffp-contract=off', '-Wno-missing-field-initializers', language: 'cpp')

llvm_dep = dependency('llvm', method: 'config-tool', modules: ['support'], static: true, include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
zip_dep = dependency('libzip', include_type: 'system')
fmt_dep = dependency('fmt', include_type: 'system')

# Each folder is one library, and sees only the headers of the folders that it depends on.
layers = []
# What a program that links the layers needs besides them.
external_deps = [llvm_dep, fmt_dep, zip_dep]
subdir('core')
subdir('graph')
subdir('meta')
subdir('prims')
subdir('refs')
subdir('decomp')
subdir('io')
subdir('runtime')
subdir('kernels')
subdir('api')
subdir('conform')
subdir('cli')

subdir('tests')

primref_exe = executable(
  'primref',
  cli_sources,
  dependencies: cli_deps,
  cpp_args: ['-DPRIMREF_VERSION="@0@"'.format(meson.project_version()), '-DPRIMREF_GOLDEN_FROM_BIN="../share/primref/golden"'],
)
