#include <primref/graph/graph.h>
#include <primref/graph/registry.h>
