cli_sources = files(
  'backend_spec.cpp',
  'case_source.cpp',
  'conform_command.cpp',
  'diff_command.cpp',
  'explicit_reference.cpp',
  'graph_commands.cpp',
  'main.cpp',
  'ops_command.cpp',
  'profile.cpp',
  'progress.cpp',
  'run_command.cpp',
)
cli_deps = [api_dep, conform_dep, cuda_dep, dependency('CLI11', include_type: 'system')]
