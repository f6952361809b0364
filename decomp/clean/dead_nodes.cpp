// Removes dead nodes, by one sweep of liveness from the back.
//
//   before   a = sin(x);  t = clone(x);  add_(t, a);  y = cos(x)
//   after    y = cos(x)
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>

#include "passes.h"

namespace primref {

void remove_dead_nodes(Graph& graph, bool is_region) {
  const size_t count = graph.nodes.size();
  // Tensors, and the storages whose contents matter.
  llvm::DenseSet<const void*> needed(2 * (graph.inputs.size() + count));
  // The position of the node that binds each symbol. `count` stands for the inputs, and for the graph around a region.
  llvm::StringMap<size_t> binders;
  std::vector<bool> is_live(count + 1);
  const auto bound_by = [&](size_t node) {
    return [&binders, node](const Size& symbol) { binders.try_emplace(describe(symbol), node); };
  };
  for (const Input& input : graph.inputs) for_each_symbol_in(input.value, bound_by(count));
  if (is_region) for_each_captured_symbol(graph, bound_by(count));
  const auto need_storage = [&](const Tensor& tensor) { needed.insert(tensor.storage().get()); };
  for (size_t i = 0; i < count; ++i) {
    const Node& node = graph.nodes[i];
    if (node.is_settled) continue;
    for (const Value& result : node.results) for_each_symbol_in(result, bound_by(i));
    // An unknown op may make its results aliases of these operands, so every write to any of them stays.
    const Tensors operands = node.op->is_known() ? Tensors() : effects_of(node).may_alias;
    llvm::for_each(operands, need_storage);
    if (!operands.empty()) node.for_each_result(need_storage);
  }
  const auto need_symbol = [&](const Size& symbol) { is_live[binders.lookup(describe(symbol))] = true; };
  const auto need = [&](const Value& value) {
    value.for_each_tensor([&](const Tensor& tensor) {
      needed.insert(tensor.id());
      need_storage(tensor);
    });
    value.for_each_symbol(need_symbol);
  };
  for (const Input& input : graph.inputs) need(input.value);
  for (const Output& output : graph.outputs) need(output.value);
  for (const Mutation& mutation : graph.mutations) need(mutation.value);

  for (size_t i = count; i-- > 0;) {
    const Node& node = graph.nodes[i];
    node.for_each_result([&](const Tensor& tensor) { is_live[i] = is_live[i] || needed.contains(tensor.id()); });
    if (!is_live[i]) {
      const Effects effects = effects_of(node);
      is_live[i] = effects.may_refuse || effects.is_random;
      effects.for_each_changed([&](const Tensor& t) { is_live[i] = is_live[i] || needed.contains(t.storage().get()); });
    }
    if (!is_live[i]) continue;
    for (const Value& arg : node.args) need(arg);
    if (node.range_check) need(Value::List{node.range_check->index, node.range_check->low, node.range_check->high});
    for_each_region(node,
                    [&](size_t, const Region*, const Graph& region) { for_each_captured_symbol(region, need_symbol); });
  }
  std::erase_if(graph.nodes, [&, first = graph.nodes.data()](const Node& node) { return !is_live[&node - first]; });
}

}  // namespace primref
