#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Removes each node whose results, writes and symbols nothing needs, unless it may refuse at run time.
void remove_dead_nodes(Graph& graph, const std::vector<bool>& may_refuse);

}  // namespace primref
