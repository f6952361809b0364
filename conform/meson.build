foreach part : ['report.css', 'report.html', 'report.js']
  configure_file(input: embedded_text, output: part + '.inc', configuration: {'TEXT': fs.read('report' / part)})
endforeach

dl_dep = dependency('dl')
external_deps += dl_dep

conform_include = include_directories('include')
conform_lib = static_library(
  'primref_conform',
  files(
    'cases/answer.cpp',
    'cases/case_reader.cpp',
    'cases/case_writer.cpp',
    'cases/invocation.cpp',
    'check/bounds.cpp',
    'check/checker.cpp',
    'check/compare.cpp',
    'check/conditioning.cpp',
    'check/distribution.cpp',
    'check/error_tracker.cpp',
    'check/memory.cpp',
    'check/subject.cpp',
    'check/tracked_writes.cpp',
    'check/verdict.cpp',
    'generate/by_signature.cpp',
    'generate/draw.cpp',
    'generate/elementwise_calls.cpp',
    'generate/generator.cpp',
    'generate/gradient_calls.cpp',
    'generate/indexing_calls.cpp',
    'generate/layer_calls.cpp',
    'generate/linalg_calls.cpp',
    'generate/loss_calls.cpp',
    'generate/matrix_calls.cpp',
    'generate/open_calls.cpp',
    'generate/programs.cpp',
    'generate/quantized_calls.cpp',
    'generate/reduction_calls.cpp',
    'generate/sequence_calls.cpp',
    'generate/shape_calls.cpp',
    'generate/signal_calls.cpp',
    'generate/statistics_calls.cpp',
    'generate/vision_calls.cpp',
    'plugins/declaration.cpp',
    'plugins/library_plugin.cpp',
    'plugins/plugin_subject.cpp',
    'plugins/process.cpp',
    'plugins/program_plugin.cpp',
    'plugins/serve.cpp',
    'plugins/wire.cpp',
    'plugins/worker.cpp',
    'programs/program.cpp',
    'report/causes.cpp',
    'report/json_report.cpp',
    'report/junit_report.cpp',
    'report/known_failures.cpp',
    'report/python_literal.cpp',
    'report/pytorch_function.cpp',
    'report/pytorch_script.cpp',
    'report/report.cpp',
    'report/text_report.cpp',
    'shrink/shrink.cpp',
    'shrink/smaller_calls.cpp',
    'shrink/smaller_programs.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  # GCC 12 takes the variant of a drawn value for uninitialised.
  cpp_args: cpp.get_id() == 'gcc' ? ['-Wno-maybe-uninitialized'] : [],
  include_directories: conform_include,
  dependencies: [runtime_dep, io_dep, dl_dep],
)
conform_dep = declare_dependency(link_with: conform_lib, include_directories: conform_include, dependencies: [runtime_dep, io_dep])
layers += conform_lib
