#include "dead_nodes.h"

#include <llvm/ADT/DenseSet.h>

#include "analysis/index_facts.h"

namespace primref {

void remove_dead_nodes(Graph& graph, const std::vector<bool>& may_refuse) {
  llvm::DenseSet<const void*> needed(
      2 * (graph.inputs.size() + graph.nodes.size()));  // tensors, and the storages whose contents matter
  llvm::StringMap<size_t> binders;
  std::vector<bool> is_live = may_refuse;
  const auto note_symbols = [&](const Value& value, size_t binder) {
    for_each_symbol_in(value, [&](const Size& symbol) { binders.try_emplace(describe(symbol), binder); });
  };
  for (const Input& input : graph.inputs) note_symbols(input.value, graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].is_settled) continue;
    for (const Value& result : graph.nodes[i].results) note_symbols(result, i);
  }
  is_live.resize(graph.nodes.size() + 1);
  const auto need = [&](const Value& value) {
    value.for_each_tensor([&](const Tensor& tensor) {
      needed.insert(tensor.id());
      needed.insert(tensor.storage().get());
    });
    value.for_each_symbol([&](const Size& symbol) { is_live[binders.lookup(describe(symbol))] = true; });
  };
  for (const Input& input : graph.inputs) need(input.value);
  for (const Output& output : graph.outputs) need(output.value);
  for (const Mutation& mutation : graph.mutations) need(mutation.value);

  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    for (const Value& result : node.results) {
      result.for_each_tensor([&](const Tensor& tensor) { is_live[i] = is_live[i] || needed.contains(tensor.id()); });
    }
    for_each_written(node,
                     [&](const Tensor& target) { is_live[i] = is_live[i] || needed.contains(target.storage().get()); });
    if (!is_live[i]) continue;
    for (const Value& arg : node.args) need(arg);
    if (node.range_check) need(Value::List{node.range_check->index, node.range_check->low, node.range_check->high});
  }
  std::erase_if(graph.nodes, [&, first = graph.nodes.data()](const Node& node) { return !is_live[&node - first]; });
}

}  // namespace primref
