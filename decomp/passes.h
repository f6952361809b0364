// The passes that pipeline.cpp and waist.cpp list. Each enters regions.
#pragma once

#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>

namespace primref {

/// The caller's options after `decompose` has completed them: the target is normalized and includes `keep`,
/// `functional` and `checks`, and `fold` is decided.
using Job = DecomposeOptions;
/// Nothing if a pass has found nothing to do.
using Outcome = std::optional<Graph>;

/// The graph, lowered as far as it can be. It may still have nodes that don't fit the target.
Graph run_pipeline(const Graph& source, const Job& job);

// These come before lowering.

/// Whether the graph has a `detach`, in any form, of a value that depends on a floating input or parameter.
bool stops_gradients(const Graph& graph);
/// Keeps only the `detach` nodes that a gradient can reach, in a form that later passes preserve. Returns nothing if
/// the target has no views, or if it has no mutation and a detached tensor is written afterwards.
Outcome with_lasting_stops(const Graph& graph, const Target& target);
/// Replaces the views that conjugate or negate as they are read by plain views, and applies the signs at each use.
Outcome without_lazy_signs(const Graph& graph);
Outcome without_in_place_shapes(const Graph& graph);
/// Appends to `result` the ops by which `source` leaves its inputs with other layouts.
void reshape_inputs_last(Graph& result, const Graph& source);
void refuse_input_reshapes(const Graph& graph);
/// Scales the weights of each convolution that only a batch norm reads, by nodes that `fold_values` removes.
Outcome with_batch_norms_merged(const Graph& graph);

// These make up the legalize loop.

struct LoweringOptions {
  const decltype(Job::rules)* rules = nullptr;
  /// A call whose rule is unsupported stays too.
  bool partial = false;
  /// Picks calls to expand although the target takes them.
  llvm::function_ref<bool(const Call&)> must_expand;
};

/// Applies rules until each call fits the target. A call that no rule helps stays, since a later pass may remove it.
Outcome lower_for(const Graph& graph, const Target& target, const LoweringOptions& options = {});
/// Applies the rules of the ops that `selects` picks, and leaves all other ops alone.
Outcome expand_ops(const Graph& graph, llvm::function_ref<bool(const Op&)> selects);

/// Whether a call that writes can be functionalized as it is, without its rule.
bool has_functional_form(const Op& op);
bool has_writes(const Graph& graph);
/// An unknown op that `target` lists is trusted to write and alias nothing.
Outcome functionalize_for(const Graph& graph, const Target& target);
/// Moves a loop's condition out of its region, if the region has a node that `selects` picks.
Outcome rotate_loops(const Graph& graph, bool (*selects)(const Node&));

/// Spells out broadcasting, promotion, dims and refusals. Layouts are removed after this.
Graph made_explicit(const Graph& graph, const Target& target);
/// Each node that leaves something implied. It does not enter regions, and passes over ops that are no prims.
std::vector<Misfit> implicit_nodes(const Graph& graph, const Target& target);
/// Says on a finished explicit graph that it is explicit, and which of its nodes have unique indices.
void mark_explicit(Graph& graph);

/// Without `checks`, asserts go too, and so does a dead node that could refuse.
Graph cleaned_up(const Graph& graph, bool checks);
/// Removes each node that has no effect and whose results, writes and symbols nothing needs. Regions are not entered.
void remove_dead_nodes(Graph& graph, bool is_region);

// These take a legal, functional graph.

/// Computes the views as another dtype that the target lacks, where arithmetic can.
Outcome without_reinterpretations(const Graph& graph, const Target& target);
/// Replaces `as_strided`, and any view whose `_copy` twin the target lacks, by a gather, and `empty_strided` by zeros.
Outcome without_addresses(const Graph& graph, const Target& target);
/// Whether a call that has int64 means the same with int32 in its place, as long as the values fit.
bool can_narrow(const Target& target, const Op& op, const Args& args, const Results& results);
/// Replaces int64 by int32, and leaves the conversions at the graph's edges to the host.
Outcome without_int64(const Graph& graph, const Target& target);
/// Replaces every refusal by one more output, and keeps indices and divisors legal whatever that output says.
Graph with_verdict(const Graph& graph, const Target& target);
/// Replaces views by their `_copy` twins, and drops copies that only change a layout.
Graph without_layouts(const Graph& graph);
/// Whether `with_rank_limited` can restate a call of the op.
bool can_limit_rank(const Op& op);
/// Merges the dims of a graph without layouts, until no op but `view_copy` has more than the target takes.
Outcome with_rank_limited(const Graph& graph, const Target& target);
/// Takes a clean graph, and replaces the values that are known before a run by constants.
void fold_values(Graph& graph, Folding folding);

// The waist, and the passes that it gives an explicit graph.

Outcome by_way_of_explicit_form(const Graph& graph, const Job& job);
/// Lowers a graph for an explicit target, and expands the calls that `must_expand` picks although the target lists
/// them.
Graph in_explicit_form(const Graph& graph, const Job& job, llvm::function_ref<bool(const Call&)> must_expand);
bool needs_padding(const Graph& graph, const Job& job);
/// Pads each size that depends on data to its bound.
Graph with_padded_sizes(const Graph& graph);
/// Computes complex values as pairs of real values.
Graph without_complex_values(const Graph& graph);
/// Computes in `half` what was in float32, and marks the nodes that lose precision by that.
Graph without_float32(const Graph& graph, DType half);
/// Undoes what the explicit form has spelled out and the target can do by itself.
Outcome with_broadcasts_implied(const Graph& graph, const Target& target);

/// Whether any operand or result of the node has such a dtype.
bool has_dtype(const Node& node, llvm::function_ref<bool(DType)> is_wanted);

}  // namespace primref
