// Grows a chain backwards from its last node, the *root*. A producer joins if only the chain reads its result, or if
// the chain is to recompute that result for itself.
//
//   before   a = exp(x);  b = sin(a);  c = neg(b);  y = sum(c, [1])        (a is an output too)
//   after    a = exp(x);  y = the chain of sin, neg and sum, on blocks of a's rows
#pragma once

#include <primref/runtime/chain.h>

#include "schedule.h"

namespace primref {

/// A chain's place in its graph. Nodes are given by their positions.
struct ChainNodes {
  /// In order, so the root is the last. Views are among them, although they make no step.
  std::vector<size_t> members;
  /// The members that the chain recomputes for itself, although other nodes may read their results too. In order.
  std::vector<size_t> copies;
  /// How many leading dims of the root's result are rows.
  int64_t row_rank = 0;

  size_t root() const { return members.back(); }
  bool is_copy(size_t node) const { return std::ranges::binary_search(copies, node); }
};

struct GrownChain {
  ChainNodes nodes;
  /// `chain.result` is not set.
  Chain chain;
  /// The values that recomputed members supply to other members, listed once for each use.
  Tensors copied_reads;
};

/// What the growth asks of its caller.
struct GrowthRules {
  /// A value of the graph, with concrete sizes.
  llvm::function_ref<Value(const Value&)> concrete;
  /// Whether a node may join, given how many uses of its result the chain has. The node's arguments are examined only
  /// if it may.
  llvm::function_ref<bool(size_t node, int uses)> admits;
  /// Whether an admitted node may join as this step. Not asked for a view, which makes no step.
  llvm::function_ref<bool(size_t node, const Chain::Step& step)> admits_step;
  /// Whether the chain should compute a node's result for itself.
  llvm::function_ref<bool(size_t node, bool is_read_by_copy)> copies;
};

/// Nothing if the root has no row form. A scatter ignores `row_rank`.
std::optional<GrownChain> grow_chain(const Graph& graph, const Schedule& schedule, size_t root, int64_t row_rank,
                                     const GrowthRules& rules);

}  // namespace primref
