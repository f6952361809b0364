// Sub-graphs as parts of a node. A region gets its tensors from the node's operands, and sees the symbols around it.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

const Graph& graph_of(const Op& op, const Region& region, const Args& args);

/// "body_fn", or "graph 2" where the parameter has no name.
std::string region_name(const Op& op, size_t position);

/// For each input of the region, the operand that it comes from.
Args region_operands(const Op& op, const Region& region, const Args& args);

/// The inputs that the region has for these arguments, as new values. Operands that the region sees as they are keep
/// their layouts and their aliasing. `new_symbol` makes the symbol for an integer that is carried.
Args region_inputs(const Op& op, const Region& region, const Args& args, llvm::function_ref<Size()> new_symbol);

/// Visits each sub-graph of a node with its position among the arguments. `region` is null if the op is unknown.
void for_each_region(const Node& node,
                     llvm::function_ref<void(size_t position, const Region* region, const Graph& graph)> visit);

/// Visits the nodes of a graph and of all regions within it.
void for_each_node(const Graph& graph, llvm::function_ref<void(const Node&)> visit);
bool any_node(const Graph& graph, llvm::function_ref<bool(const Node&)> holds);

/// Visits the symbols of the graph around it that a region uses, and that its own inputs don't have.
void for_each_captured_symbol(const Graph& graph, llvm::function_ref<void(const Size&)> visit);

}  // namespace primref
