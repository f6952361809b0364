#include <nanobind/nanobind.h>
#include <primref/graph/builder.h>
#include <primref/graph/graph.h>

#include <filesystem>
