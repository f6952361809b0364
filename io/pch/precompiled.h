#include <llvm/ADT/StringExtras.h>
#include <primref/graph/builder.h>
#include <primref/graph/graph.h>
#include <primref/io/json.h>

#include <map>
