// Verifies a graph, and says which of its nodes a target does not take.
//
//   for (const Misfit& misfit : check(graph, Target::accelerator())) fmt::print("{}\n", misfit.reason);
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/graph.h>

namespace primref {

/// Verifies the graph, and runs the meta evaluator over it. An error says which node is refused, or has results other
/// than the ones that it claims.
void check(const Graph& graph);

struct Misfit {
  /// Its position in the graph. For a node within a region, that of the node that holds the region.
  size_t node;
  std::string reason;
  std::string remedy;
};

/// Checks the graph, and lists each way in which a node does not fit the target. A node that is marked for the host
/// needn't fit, and a size that depends on data is reported once, where it arises.
std::vector<Misfit> check(const Graph& graph, const Target& target);

}  // namespace primref
