// The CPU's fusion pass. It groups nodes into *chains*, which a backend runs on a block of rows at a time. A chain runs
// at the position of its last node, the *root*, so the other nodes are deferred until then.
//
//   before   m = index(x, [source]);  s = mul(m, w);  index_put_(out, [target], s, accumulate=True)
//   after    one chain that gathers, multiplies and scatters each block, so that neither m nor s is stored whole
#pragma once

#include "pattern.h"

namespace primref {

struct PlannedChain : ChainNodes {
  /// The chain as the last run grew it, for reuse while the sizes stay the same.
  mutable std::optional<ChainPattern> pattern;
};

struct ChainPlan {
  struct Step {
    /// The node is deferred: it runs only as a member of chains.
    bool is_put_off = false;
    /// The chain whose root is this node.
    std::optional<PlannedChain> chain;
    /// The values to free after this node. Unlike in the schedule, a chain's operands stay live until its root has run.
    llvm::SmallVector<const void*, 2> frees;
  };

  /// `symbols` has the sizes that are known before the run. Sizes that depend on data are assumed to be large.
  ChainPlan(const Graph& graph, const Schedule& schedule, const SizeMap& symbols, int64_t block_bytes);

  /// A step for each node. Empty if the graph has no chain.
  std::vector<Step> steps;
};

}  // namespace primref
