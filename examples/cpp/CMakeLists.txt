cmake_minimum_required(VERSION 3.20)
project(primref_examples CXX)

find_package(primref 0.1 REQUIRED)

foreach(example lower custom_rule)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE primref::primref)
endforeach()
