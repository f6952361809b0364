#pragma once

#include <primref/decomp/check.h>

namespace primref {

/// Each node that leaves something implied. It does not enter regions, and passes over ops that are no prims.
std::vector<Misfit> implicit_nodes(const Graph& graph, const Target& target);

}  // namespace primref
