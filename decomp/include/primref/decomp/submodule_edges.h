// Marks the edges of a submodule's call with ops that every pass leaves alone, so that none looks across them.
//
//   a = add(x, 1)          a = add(x, 1)
//                          a1 = submodule_edge(a)
//                          submodule_enter("inner", [a1])
//   y = relu(a)            y = relu(a1)
//                          y1 = submodule_edge(y)
//                          submodule_leave("inner", [a1], [y1])
//   z = mul(y, a)          z = mul(y1, a)
//
// Such a graph is for writing back to PyTorch, and cannot run.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

struct SubmoduleCall {
  /// The submodule's path, with "@1" for its second call.
  std::string name;
  /// The call's nodes are [first, end). A call without nodes gets only a `submodule_leave`, at the graph's end.
  size_t first = 0;
  size_t end = 0;
  Tensors inputs;
  Tensors outputs;
  /// For new nodes in the caller, and for those in the submodule.
  std::shared_ptr<const Origin> outside;
  std::shared_ptr<const Origin> inside;
};

inline constexpr std::string_view kSubmoduleEdge = "primref.submodule_edge.default";
inline constexpr std::string_view kSubmoduleEnter = "primref.submodule_enter.default";
inline constexpr std::string_view kSubmoduleLeave = "primref.submodule_leave.default";

/// In `calls`, each call must come before the calls that are nested in it.
Graph with_submodule_edges(const Graph& graph, llvm::ArrayRef<SubmoduleCall> calls);

}  // namespace primref
