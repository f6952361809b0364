cmake_minimum_required(VERSION 3.20)
project(primref_examples CXX)

find_package(primref 0.1 REQUIRED)

foreach(example lower custom_rule)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE primref::primref)
endforeach()

add_executable(compiler compiler.cpp)
target_link_libraries(compiler PRIVATE primref::pass)
target_compile_options(compiler PRIVATE -fno-exceptions -fno-rtti)
