#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>
#include <primref/prims/prims.h>

#include <map>
