# A shared library, since only that can keep its LLVM and its exceptions to itself.
pass_include = include_directories('include')
pass_lib = shared_library(
  'primref_pass',
  files('bridge.cpp', 'pass.cpp'),
  include_directories: pass_include,
  dependencies: io_dep,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'symbols.map',
  link_depends: 'symbols.map',
  soversion: 0,
  install: true,
  install_tag: 'devel',
)
install_headers('include/primref/pass.h', subdir: 'primref')
import('pkgconfig').generate(
  pass_lib,
  name: 'primref-pass',
  description: 'The pass of primref alone, without LLVM types or exceptions in its interface',
)
meson.override_dependency('primref-pass', declare_dependency(link_with: pass_lib, include_directories: pass_include))
