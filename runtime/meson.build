runtime_include = include_directories('include')
runtime_lib = static_library(
  'primref_runtime',
  files(
    'backend.cpp',
    'chains/chain_plan.cpp',
    'chains/chain_run.cpp',
    'chains/growth.cpp',
    'chains/pattern.cpp',
    'chains/row_form.cpp',
    'eager_builder.cpp',
    'executor.cpp',
    'followers.cpp',
    'frame.cpp',
    'input_views.cpp',
    'planned_graph.cpp',
    'program.cpp',
    'replay.cpp',
    'schedule.cpp',
    'stretches.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  include_directories: runtime_include,
  dependencies: [decomp_dep],
)
runtime_dep = declare_dependency(link_with: runtime_lib, include_directories: runtime_include, dependencies: [decomp_dep])
layers += runtime_lib
