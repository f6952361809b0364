// The pass, which rewrites a graph until a target takes it.
//
//   const Graph lowered = decompose(model, {.target = Target::core_aten(), .keep = {"aten.linear"}});
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/builder.h>
#include <primref/graph/graph.h>

#include <map>

namespace primref {

class GraphBuilder;

/// Values for a graph's symbolic sizes.
struct SizeBindings {
  std::map<std::string, int64_t, std::less<>> symbols;
  /// By an input's name.
  std::map<std::string, Ints, std::less<>> shapes;
};

/// Which values the pass computes once, and stores as constants.
enum class Folding : uint8_t {
  none,
  constants,  ///< Small ones that depend on no input, parameter or buffer.
  weights,    ///< Also those that depend on weights that are never written. A batch norm goes into its convolution.
};
Folding parse_folding(std::string_view name);

struct DecomposeOptions {
  Target target = Target::prims();
  /// Ops to leave as they are, besides the target's.
  std::vector<std::string> keep;
  /// A caller's own rules, by the name of an overload. A rule may replace any op, even a prim or an unknown op, and is
  /// checked against the op's meta rule. A rule's call of its own op is lowered by the built-in rule.
  std::map<std::string, Stage, std::less<>> rules;
  /// Leave no in-place node. A target without mutation implies it.
  bool functional = false;
  /// False drops every assert, for callers who guarantee their inputs.
  bool checks = true;
  /// Nodes that can't be made to fit are marked `on_host`, where they would be an error.
  bool partial = false;
  SizeBindings sizes;
  /// The result is for PyTorch's autograd too, so each `detach` that a gradient can reach stays, if the target has
  /// views.
  bool keeps_gradient_stops = false;
  /// Runs the verifier after each pass, and checks the form that the pass should have left. It is for tests.
  bool verifies_each_pass = false;
  /// By default `constants` if the graph has its weights and the target is an accelerator, and else `none`.
  std::optional<Folding> fold;
};

/// Lowers the graph until it fits the target and no further, functionalizes it if asked, and cleans it up. The result
/// has the same outputs, final inputs and refusals, and shares the weights. Unknown ops pass through.
Graph decompose(const Graph& graph, const DecomposeOptions& options = {});

/// Whether a name in `keep` stands for an op that primref doesn't know, with or without its namespace and overload.
bool goes_by(const Op& unknown, std::string_view name);

/// Adds ops to the target. An op that primref doesn't know can be named if the graph has it.
void keep_ops(Target& target, llvm::ArrayRef<std::string> names, const Graph& graph);
/// Gives symbols their values. An error if a value is outside its symbol's range, or breaks one of the graph's
/// conditions.
Graph bind_sizes(const Graph& graph, const SizeBindings& sizes);
/// Only applies rules, and neither cleans up nor checks that the result fits.
Graph lower(const Graph& graph);

/// The same graph, with what `replace` adds to the builder in place of each node, also within regions.
Graph with_nodes_replaced(const Graph& graph, llvm::function_ref<Results(GraphBuilder&, Node)> replace);

/// The same graph, with nodes in place of the conversions that it leaves to the host.
Graph with_host_conversions(Graph graph);
/// The host's part after a run. It takes a value for each of `outputs`, converts and cuts them, and leaves out the
/// sizes.
Results as_host_outputs(Builder& b, llvm::ArrayRef<Output> outputs, Results values);

/// The same graph, with `cond` and `while_loop` as its only control flow. An error if it changes an input's shape, as
/// nothing but PyTorch can run that.
Graph with_primitive_control_flow(Graph graph);

using OpCounts = std::map<std::string, int64_t, std::less<>>;

/// What the pass did.
struct Summary {
  Summary(const Graph& before, const Graph& after);

  /// Ops of which the result has fewer nodes, with how many fewer.
  OpCounts rewritten;
  /// The result's known and unknown ops.
  OpCounts left;
  OpCounts unknown;
  /// The original's ops that now compute in half precision what they computed in float32, with how many nodes do.
  OpCounts less_precise;
};

}  // namespace primref
