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

/// Asserts that each observable choice of a copy holds at the sizes of the run. Nothing if there is none to assert.
std::optional<Graph> with_copies_asserted(const Graph& graph);

/// A functional graph keeps only the elements of a written input, so it is an error if `as_strided` reaches others.
void refuse_addresses_around_written_inputs(const Graph& graph);

}  // namespace primref
