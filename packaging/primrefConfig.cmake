# find_package(primref) gives the target primref::primref. The pkg-config file beside this package says what it links.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

if(NOT TARGET primref::primref)
  get_filename_component(primref_pc "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig/primref.pc" ABSOLUTE)
  pkg_check_modules(primref_flags REQUIRED QUIET "${primref_pc}")
  add_library(primref::primref INTERFACE IMPORTED)
  target_include_directories(primref::primref INTERFACE ${primref_flags_INCLUDE_DIRS})
  target_compile_options(primref::primref INTERFACE ${primref_flags_CFLAGS_OTHER})
  target_link_libraries(primref::primref INTERFACE ${primref_flags_LDFLAGS})
  target_compile_features(primref::primref INTERFACE cxx_std_20)
endif()
