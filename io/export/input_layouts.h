// How much of its examples' layouts an exported program goes on to declare.
#pragma once

#include <primref/graph/graph.h>
#include <primref/io/json.h>

namespace primref {

bool is_expanded_argument(const Input& input);

/// `read` gives the program's graph. With `unexpands`, it declares each input contiguous whose example is expanded.
Graph with_settled_layouts(const Json& program, llvm::function_ref<Graph(bool unexpands)> read);

}  // namespace primref
