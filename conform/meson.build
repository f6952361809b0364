foreach part : ['report.css', 'report.html', 'report.js']
  configure_file(input: embedded_text, output: part + '.inc', configuration: {'TEXT': fs.read('report' / part)})
endforeach

cpp.has_header('dlpack/dlpack.h', required: true)
dl_dep = dependency('dl')
external_deps += dl_dep

conform_include = include_directories('include')
conform_lib = static_library(
  'primref_conform',
  files(
    'answer.cpp',
    'bounds.cpp',
    'case_reader.cpp',
    'case_writer.cpp',
    'checker.cpp',
    'compare.cpp',
    'declaration.cpp',
    'error_tracker.cpp',
    'generate/draw.cpp',
    'generate/generator.cpp',
    'generate/indexing_calls.cpp',
    'generate/prim_calls.cpp',
    'invocation.cpp',
    'library_plugin.cpp',
    'memory.cpp',
    'plugin_subject.cpp',
    'process.cpp',
    'program_plugin.cpp',
    'report/causes.cpp',
    'report/json_report.cpp',
    'report/junit_report.cpp',
    'report/known_failures.cpp',
    'report/pytorch_script.cpp',
    'report/report.cpp',
    'report/text_report.cpp',
    'serve.cpp',
    'shrink.cpp',
    'smaller_calls.cpp',
    'subject.cpp',
    'tracked_writes.cpp',
    'verdict.cpp',
    'wire.cpp',
    'worker.cpp',
  ),
  include_directories: conform_include,
  dependencies: [runtime_dep, io_dep, dl_dep],
)
conform_dep = declare_dependency(link_with: conform_lib, include_directories: conform_include, dependencies: [runtime_dep, io_dep])
layers += conform_lib
