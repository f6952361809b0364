# find_package(primref) gives the targets primref::primref and primref::pass, the pass alone. The pkg-config files beside
# this package say what each links.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

function(primref_import target package standard)
  get_filename_component(file "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../pkgconfig/${package}.pc" ABSOLUTE)
  if(TARGET primref::${target} OR NOT EXISTS "${file}")
    return()
  endif()
  pkg_check_modules(primref_${target} REQUIRED QUIET "${file}")
  add_library(primref::${target} INTERFACE IMPORTED)
  target_include_directories(primref::${target} INTERFACE ${primref_${target}_INCLUDE_DIRS})
  target_compile_options(primref::${target} INTERFACE ${primref_${target}_CFLAGS_OTHER})
  target_link_directories(primref::${target} INTERFACE ${primref_${target}_LIBRARY_DIRS})
  target_link_libraries(primref::${target} INTERFACE ${primref_${target}_LDFLAGS})
  target_compile_features(primref::${target} INTERFACE cxx_std_${standard})
endfunction()

primref_import(primref primref 20)
primref_import(pass primref-pass 17)
