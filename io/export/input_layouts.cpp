#include "input_layouts.h"

#include <primref/decomp/decompose.h>
#include <primref/graph/effects.h>

namespace primref {
namespace {

/// Whether an op that primref doesn't know may view the tensor, in which case the archive has the view's strides.
bool has_unknown_view(const Graph& graph, const Tensor& tensor) {
  return llvm::any_of(graph.nodes, [&](const Node& node) {
    return !node.op->is_known() && llvm::any_of(effects_of(node).may_alias,
                                                [&](const Tensor& viewed) { return viewed.shares_storage(tensor); });
  });
}

/// Where the values depend on an input's layout, the step between its nearest elements stays the example's. Left
/// symbolic, it would become 1 when shapes are bound, and the example itself would be refused.
Graph with_steps_of_examples(Graph graph, const Json& program) {
  SizeBindings steps;
  for (const Input& input : graph.inputs) {
    if (input.layout_need == LayoutNeed::any) continue;
    const auto example = program["graph_module"]["graph"]["tensor_values"].find(input.name);
    const Tensor& tensor = input.value.tensor();
    for (int64_t dim = 0; example && dim < tensor.rank(); ++dim) {
      const Size step = tensor.stride(dim);
      const auto divides = [&](const Size& stride) { return same(mod(stride, step), 0); };
      const auto is_it = [&](const Size& size) { return same(size, step); };
      const auto has_it_as_a_size = [&](const Input& other) {
        return other.value.get_if<Tensor>() != nullptr && llvm::any_of(other.value.tensor().shape(), is_it);
      };
      if (!step.is_symbol() || !llvm::all_of(tensor.strides(), divides) || llvm::any_of(graph.inputs, has_it_as_a_size))
        continue;
      if (const auto hint = (*example)["strides"].items().at(dim)["as_expr"].find("hint"))
        steps.symbols[describe(step)] = (*hint)["as_int"].integer();
    }
  }
  return steps.symbols.empty() ? std::move(graph) : bind_sizes(graph, steps);
}

}  // namespace

bool is_expanded_argument(const Input& input) {
  return input.role == Role::input && input.value.get_if<Tensor>() != nullptr && is_expanded(input.value.tensor());
}

Graph with_settled_layouts(const Json& program, llvm::function_ref<Graph(bool unexpands)> read) {
  Graph graph = read(false);
  // An ordinary argument can't be copied into an expanded layout, so that layout stays only if the values depend on it.
  bool unexpands = llvm::any_of(graph.inputs, is_expanded_argument);
  for (const Input& input : llvm::make_filter_range(graph.inputs, is_expanded_argument))
    unexpands = unexpands && input.layout_need == LayoutNeed::any && !has_unknown_view(graph, input.value.tensor());
  try {
    if (unexpands) return read(true);
  } catch (const Error& error) {
    if (!error.is_refusal()) throw;  // Else the program has a view or a guard that only the example's layout passes.
  }
  for (Input& input : llvm::make_filter_range(graph.inputs, is_expanded_argument))
    input.layout_need = std::max(input.layout_need, LayoutNeed::strides);
  return with_steps_of_examples(std::move(graph), program);
}

}  // namespace primref
