// The passes that pipeline.cpp and waist.cpp list. Each enters regions, and one that returns nothing has found nothing
// to do.
#pragma once

#include <primref/decomp/decompose.h>

namespace primref {

using Rules = decltype(DecomposeOptions::rules);

struct LoweringOptions {
  const Rules* rules = nullptr;
  /// A call whose rule is unsupported stays too.
  bool partial = false;
  /// Picks calls to expand although the target takes them.
  llvm::function_ref<bool(const Call&)> must_expand;
};

/// Applies rules until each call fits the target. A call that no rule helps stays, since a later pass may remove it.
std::optional<Graph> lower_for(const Graph& graph, const Target& target, const LoweringOptions& options = {});
/// Applies the rules of the ops that `selects` picks, and leaves all other ops alone.
std::optional<Graph> expand_ops(const Graph& graph, llvm::function_ref<bool(const Op&)> selects);

/// Replaces the views that conjugate or negate as they are read by plain ones, and applies the signs at each use.
std::optional<Graph> without_lazy_signs(const Graph& graph);

/// Whether a call that writes can be functionalized as it is, without its rule.
bool has_functional_form(const Op& op);
bool has_writes(const Graph& graph);
/// An unknown op that `target` lists is trusted to write and alias nothing.
Graph functionalize_for(const Graph& graph, const Target& target);

/// Evaluates a loop's condition before the loop and at the end of its body, for each loop whose condition has a node
/// that `selects` picks. The condition's region then only reads a flag.
std::optional<Graph> rotate_loops(const Graph& graph, bool (*selects)(const Node&));
/// A bool or a tensor of one element as a 0-dim bool tensor.
Tensor truth_of(Builder& b, const Value& value);

// These take a functional graph.

/// Computes the views as another dtype that the target lacks, where arithmetic can.
std::optional<Graph> without_reinterpretations(const Graph& graph, const Target& target);
bool has_addresses(const Graph& graph);
/// Replaces `as_strided`, and any view whose `_copy` twin the target lacks, by an index into its storage's first value.
/// Replaces `empty_strided` by zeros.
std::optional<Graph> without_addresses(const Graph& graph, const Target& target);
/// Replaces views by their `_copy` twins, and drops copies that only change a layout.
Graph without_layouts(const Graph& graph);
/// Replaces int64 by int32, and leaves the conversions at the graph's edges to the host.
Graph narrow(const Graph& graph, const Target& target);
/// Replaces every refusal by one more output, and keeps indices and divisors legal whatever that output says.
Graph with_verdict(const Graph& graph);
/// Spells out broadcasting, promotion, dims and refusals. Layouts are removed after this.
Graph made_explicit(const Graph& graph, const Target& target);
/// Says on a finished explicit graph that it is one, and which of its nodes have unique indices.
void mark_explicit(Graph& graph);

// These take a graph without layouts.

/// Whether `with_rank_limited` can restate a call of the op.
bool can_limit_rank(const Op& op);
/// Merges dims until no op but `view_copy` has more than `most`, wherever it knows how.
std::optional<Graph> with_rank_limited(const Graph& graph, int64_t most);
/// Undoes what the explicit form has spelled out and the target can do by itself.
Graph with_broadcasts_implied(const Graph& graph, const Target& target);

// These take an explicit graph.

/// Tells the sizes that depend on data from those that a graph's inputs give.
class DataSizes {
 public:
  explicit DataSizes(const Graph& graph);
  bool are_in(const Node& node) const;

 private:
  llvm::StringSet<> given_;
};

/// Pads those sizes to their bounds.
Graph with_padded_sizes(const Graph& graph);
/// Computes complex values as pairs of real ones.
Graph without_complex_values(const Graph& graph);
/// Computes in `half` what was in float32, and marks the nodes that lose precision by that.
Graph without_float32(const Graph& graph, DType half);

// Folding, which needs the values of the weights that it reads.

/// Scales the weights of each convolution that only a batch norm reads, by nodes that `fold_values` removes.
std::optional<Graph> with_batch_norms_merged(const Graph& graph);
/// Takes a clean graph, and replaces the values that are known before a run by constants.
void fold_values(Graph& graph, Folding folding);

/// Whether any operand or result of the node has such a dtype.
bool has_dtype(const Node& node, llvm::function_ref<bool(DType)> is_wanted);

}  // namespace primref
