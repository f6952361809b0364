// Grows a chain backwards from its last node, the *root*.
#pragma once

#include <primref/runtime/chain.h>

#include "schedule.h"

namespace primref {

/// A chain's place in its graph. Nodes are given by their positions.
struct ChainNodes {
  /// In order, so the root is the last. Views are among them, although they make no step.
  std::vector<size_t> members;
  /// The members that the chain computes for itself, whoever else reads them. In order too.
  std::vector<size_t> copies;
  /// How many leading dims of the root's result are rows.
  int64_t row_rank = 0;

  size_t root() const { return members.back(); }
  bool is_copy(size_t node) const { return std::ranges::binary_search(copies, node); }
};

struct GrownChain {
  ChainNodes nodes;
  /// Its result is not set.
  Chain chain;
  /// The graph's values that the copies give to other members, once for each use.
  Tensors copied_reads;
};

/// What the growth asks of its caller.
struct GrowthRules {
  /// A value of the graph, with concrete sizes.
  llvm::function_ref<Value(const Value&)> concrete;
  /// Whether a node may join, given how many uses of its result the chain has. Only then are its arguments looked at.
  llvm::function_ref<bool(size_t node, int uses)> admits;
  /// Whether it may do so as this step. A view makes none.
  llvm::function_ref<bool(size_t node, const Chain::Step& step)> admits_step;
  /// Whether the chain should compute a node's result for itself.
  llvm::function_ref<bool(size_t node, bool is_read_by_copy)> copies;
};

/// Nothing if the root has no row form. A scatter ignores `row_rank`.
std::optional<GrownChain> grow_chain(const Graph& graph, const Schedule& schedule, size_t root, int64_t row_rank,
                                     const GrowthRules& rules);

}  // namespace primref
