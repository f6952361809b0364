// The submodules that an export names in `preserve_module_call_signature`. After `torch.export.unflatten`, another
// module can replace such a submodule. So a submodule may share with its caller only the values of its signature.
#pragma once

#include <primref/decomp/submodule_edges.h>
#include <primref/io/json.h>

namespace primref {

/// In the calling convention: each such call's signature, by the call's name.
inline constexpr std::string_view kSubmoduleCallsKey = "submodule_calls";

/// For a graph that has just been read. With `marks_edges`, the edges are marked now. Otherwise the writer marks them,
/// unless a pass has changed the graph by then.
Graph with_submodules_noted(Graph graph, bool marks_edges);

/// A graph to write, in which each edge is a view that changes nothing, and no other value crosses one.
struct SeparatedCalls {
  /// The graph still has each `submodule_enter` and its matching `submodule_leave`.
  Graph graph;
  /// By the call's name.
  llvm::StringMap<std::pair<Tensors, Tensors>> inputs_and_outputs;
};

/// Nothing if the graph has no such submodule.
std::optional<SeparatedCalls> separate_calls(const Graph& graph);

/// A call's signature in the export schema, with what `argument` writes in the place of each of its tensors.
std::string signature_with(const Json& signature, const std::pair<Tensors, Tensors>& inputs_and_outputs,
                           llvm::function_ref<std::string(const Tensor&)> argument);

}  // namespace primref
