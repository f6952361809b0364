#include <primref/conform/case.h>
#include <primref/core/elements.h>
#include <primref/graph/graph.h>

#include <chrono>
#include <filesystem>
#include <map>
