// Where a graph's values, and not only their strides, depend on how its tensors are laid out.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref {

/// The nodes, such as `reshape`, that give a view or a copy as the layout allows, where a later write shows which.
std::vector<const Node*> observable_choices(const Graph& graph);

/// Adds to the list the operands whose layout matters to a node of the graph.
using LayoutUses = llvm::function_ref<void(const Graph&, const Node&, Tensors&)>;
/// The tensors whose layouts reach such an operand, by their ids. It enters regions.
llvm::DenseSet<const void*> layout_sources(const Graph& graph, LayoutUses uses);

/// Whether a node gives `as_strided`, or its copy, an offset from the start of the storage.
bool has_absolute_offset(const Node& node);

/// Whether each element of the window is one of the tensor's.
bool lies_within(const Tensor& window, const Tensor& tensor);

/// With symbolic sizes, a node that copies in the graph may give a view at run time. This pass asserts that each such
/// observable copy is still a copy. Returns nothing if no node can differ.
///
///   before   y = reshape(permute(x[n, 3], [1, 0]), [-1]);  add_(y, 1)        (at n = 1, y would be a view of x)
///   after    the same nodes, with an `_assert_scalar` before the reshape that refuses such sizes
std::optional<Graph> with_copies_asserted(const Graph& graph);

/// A functional graph keeps only the elements of a written input, so it is an error if `as_strided` reaches others.
void refuse_addresses_around_written_inputs(const Graph& graph);

}  // namespace primref
