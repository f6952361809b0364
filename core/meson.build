core_include = include_directories('include')
core_lib = static_library(
  'primref_core',
  files(
    'dtype.cpp',
    'element.cpp',
    'elements.cpp',
    'error.cpp',
    'scalar.cpp',
    'shape.cpp',
    'sizes/algebra.cpp',
    'sizes/expression.cpp',
    'sizes/facts.cpp',
    'sizes/functions.cpp',
    'sizes/parser.cpp',
    'sizes/polynomial.cpp',
    'sizes/printer.cpp',
    'sizes/proof.cpp',
    'sizes/python_call.cpp',
    'sizes/solver.cpp',
    'sizes/substitution.cpp',
    'storage.cpp',
    'tensor.cpp',
    'text.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: core_include,
  dependencies: [llvm_dep, fmt_dep],
)
core_dep = declare_dependency(link_with: core_lib, include_directories: core_include, dependencies: [llvm_dep, fmt_dep])
layers += core_lib
