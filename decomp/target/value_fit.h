// Whether a graph's values fit a target: their dtypes, their sizes and their layouts.
#pragma once

#include <primref/decomp/check.h>

namespace primref {

/// For a region, the sizes of the graph around it are left to that graph.
std::vector<Misfit> misfit_values(const Graph& graph, const Target& target, bool is_region);

/// What `check` finds, but for the nodes that the pass leaves in a graph without an error, such as unknown ops.
std::vector<Misfit> blocking_misfits(const Graph& graph, const Target& target);

}  // namespace primref
