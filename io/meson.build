page_parts = {
  'graph.html': ['graph.html'],
  'graph.css': ['graph.css'],
  'graph.js': ['tree.js', 'layout.js', 'drawing.js', 'pane.js', 'sidebar.js', 'main.js'],
}
foreach part, names : page_parts
  text = ''
  foreach name : names
    text += fs.read('page' / name)
  endforeach
  configure_file(input: embedded_text, output: part + '.inc', configuration: {'TEXT': text})
endforeach

io_include = include_directories('include')
io_lib = static_library(
  'primref_io',
  files(
    'diagram.cpp',
    'dot_picture.cpp',
    'export_guards.cpp',
    'export_json.cpp',
    'export_reader.cpp',
    'export_schema.cpp',
    'export_sizes.cpp',
    'export_writer.cpp',
    'files.cpp',
    'graph_io.cpp',
    'graph_json_reader.cpp',
    'graph_json_writer.cpp',
    'html_page.cpp',
    'html_picture.cpp',
    'json.cpp',
    'op_reference.cpp',
    'pt2_reader.cpp',
    'pt2_writer.cpp',
    'safetensors.cpp',
    'svg_picture.cpp',
    'target_json.cpp',
    'text_dump.cpp',
    'value_json.cpp',
    'zip_archive.cpp',
  ),
  include_directories: io_include,
  dependencies: [decomp_dep, json_dep, zip_dep],
)
io_dep = declare_dependency(link_with: io_lib, include_directories: io_include, dependencies: [decomp_dep, json_dep])
layers += io_lib
