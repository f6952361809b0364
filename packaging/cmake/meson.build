cmake_folder = get_option('libdir') / 'cmake' / 'primref'
install_data('primrefConfig.cmake', install_dir: cmake_folder, install_tag: 'devel')
configure_file(
  input: 'primrefConfigVersion.cmake.in',
  output: 'primrefConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version()},
  install_dir: cmake_folder,
  install_tag: 'devel',
)
