#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Without `checks`, asserts go too, and so does a dead node that could refuse.
Graph cleaned_up(const Graph& graph, bool checks);

/// Removes each node that has no effect and whose results, writes and symbols nothing needs. Its regions are left as
/// they are.
void remove_dead_nodes(Graph& graph, bool is_region);

}  // namespace primref
