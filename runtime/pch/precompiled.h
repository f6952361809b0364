#include <primref/graph/graph.h>
#include <primref/prims/prims.h>
