// Which chains a graph forms at some sizes. A chain runs where its root stands, so its other nodes are put off.
#pragma once

#include "pattern.h"

namespace primref {

struct PlannedChain : ChainNodes {
  /// What its last run has grown.
  mutable std::optional<ChainPattern> pattern;
};

struct ChainPlan {
  struct Step {
    /// Only chains compute it.
    bool is_put_off = false;
    /// The chain of which it is the root.
    std::optional<PlannedChain> chain;
    /// As in the schedule, but what a chain reads lives until its root.
    llvm::SmallVector<const void*, 2> frees;
  };

  /// `symbols` has the sizes that are known before the run. Those that depend on data are taken to be large.
  ChainPlan(const Graph& graph, const Schedule& schedule, const SizeMap& symbols, int64_t block_bytes);

  /// One for each node, or none if there is no chain.
  std::vector<Step> steps;
};

}  // namespace primref
