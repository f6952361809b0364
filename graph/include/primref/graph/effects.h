// What a node does besides computing its results. Every pass asks here.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

struct Effects {
  /// The operands whose memory the node writes.
  Tensors writes;
  /// The operands that it may write, for all that is known, because it or a node in its regions has no schema.
  Tensors may_write;
  /// The operands whose memory its results may share in a way that their layouts don't show.
  Tensors may_alias;
  /// The operands whose place in their storage matters to it.
  Tensors addressed;
  bool is_random = false;
  /// It can refuse its data or its sizes at run time.
  bool may_refuse = false;

  bool may_change_memory() const { return !writes.empty() || !may_write.empty(); }
  /// Visits `writes` and `may_write`.
  void for_each_changed(llvm::function_ref<void(const Tensor&)> visit) const;
};

/// From the op's definition or schema, the call's arguments, and the nodes of its regions.
Effects effects_of(const Node& node);
/// The same for a call that is no node yet. It is taken to be able to refuse.
Effects effects_of(const Op& op, const Args& args);

/// The in-place shape ops that leave the handle of an input with another layout than it came with, in order.
struct InputReshape {
  const Input* input;
  std::vector<const Node*> nodes;
};
std::vector<InputReshape> input_reshapes(const Graph& graph);

/// A resized tensor that has outgrown its memory moves to a new storage, and PyTorch takes its aliases along. A graph
/// cannot say that, so this is an error if the graph could tell the difference.
void refuse_stranded_aliases(const Graph& graph);

}  // namespace primref
