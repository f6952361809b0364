// Reads the nodes of one exported graph. node_reader.cpp has the calls of ops, and embedded_graphs.cpp the nodes that
// hold graphs of their own.
#pragma once

#include <primref/io/read_options.h>

#include "ambient/ambient.h"
#include "export_values.h"
#include "transforms/transform_stack.h"

namespace primref {

/// What all graphs of one program share.
struct Reading {
  const ReadOptions& options;
  /// The state around the whole export, and those with which reading has been tried.
  Ambient ambient;
  llvm::ArrayRef<Ambient> tried;
  /// The graph is a piece of a graph that PyTorch is running. Its metadata only predicts what eager kernels give.
  bool is_piece = false;
  /// False from the first node whose recorded dtype is known not to be eager's, since later records follow from that
  /// one.
  bool trusts_dtypes = true;
  bool has_detached_outputs = false;
};

/// Thrown at a node whose recorded dtypes show another state around the export. Reading then starts again.
struct OtherAmbient {
  Ambient ambient;
};

/// An embedded graph has its own names, and may share the builder.
class NodeReader : public RecordedValues {
 public:
  NodeReader(const Json& graph, GraphBuilder& builder, const Json& program, llvm::StringMap<Size>& symbols,
             Reading& reading);
  NodeReader(const Json& graph, GraphBuilder& builder, llvm::StringMap<Size>& symbols, const NodeReader& outer);

  /// `keeps_names` is false where an embedded graph is inlined.
  void read_nodes(bool keeps_names);

  /// By a tensor's id.
  llvm::DenseMap<const void*, LayoutNeed> guarded_needs;

 private:
  using Inputs = llvm::ArrayRef<Json>;

  Args arguments(Inputs inputs);
  void read_node(const Json& json, bool keeps_names);
  bool skip_guard(const Json& json, llvm::ArrayRef<std::string> names, LayoutNeed need);
  Results evaluate(const Json& json, Node node, bool keeps_names);
  /// Returns nothing unless the node's target is no real op, but a call that the reader expands.
  std::optional<Results> spell_out(const Json& json, llvm::StringRef target, Node& node, bool keeps_names);
  /// `op` is null if primref has no definition, or for the reason `obstacle` cannot use it.
  Results call_by_keywords(const Json& json, llvm::StringRef target, const Op* op, Node node, std::string obstacle);
  Results call_bound(const Json& json, const Op& op, const Kwargs& keywords, const Node& node);
  Results without_token(const Json& json, Node node);
  Results call_known(const Json& json, const Op& op, Args args, const Node& node);
  Results append_known(const Json& json, const Op& op, const Args& args, Node node);
  Results append_unknown(const Json& json, std::string_view name, std::vector<Parameter> parameters, Node node,
                         std::string_view schema, std::string obstacle);
  /// Lets the results of nodes from `first` on take the names that the export has for them.
  void take_names(const Results& results, const Node& call, size_t first);

  /// Compares the results with the file's metadata, and learns its symbols from them.
  void compare_with_record(const Json& json, const Op& op, const Args& args, const Results& results);
  /// Throws `OtherAmbient` if another state around the export explains the node's recorded dtypes.
  void look_for_other_ambient(const Json& json, const Op& op, const Args& args);

  /// Nothing unless the target only calls a graph, or enters or leaves autocast.
  std::optional<Results> call_wrapper(std::string_view target, Inputs inputs, const Node& call, bool keeps_names);
  Results inline_graph(const Json& embedded, const Args& operands, const AutocastState& autocast);
  Results without_gradients(const Json& embedded, const Args& operands);
  Results read_flex_attention(const Json& json);
  Args control_flow_arguments(const Op& op, Inputs inputs);
  Value read_region(const Json& graph, const Args& inputs);
  Value read_subgraph(const Json& graph) override;

  GraphBuilder& builder_;
  Reading& reading_;
  Ambient ambient_;
  bool is_in_autocast_region_ = false;
  llvm::SmallVector<AutocastState, 0> outer_autocasts_;
  /// Shared by the graphs that are inlined into one builder.
  std::shared_ptr<TransformStack> transforms_;
};

}  // namespace primref
