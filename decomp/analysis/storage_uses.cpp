#include "storage_uses.h"

#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>

namespace primref {

void StorageUse::merge(const StorageUse& other) {
  last_write = std::max(last_write, other.last_write);
  last_read = std::max(last_read, other.last_read);
  is_input = is_input || other.is_input;
  escapes = escapes || other.escapes;
  is_addressed = is_addressed || other.is_addressed;
  has_hidden_aliases = has_hidden_aliases || other.has_hidden_aliases;
}

StorageUses storage_uses(const Graph& graph) {
  StorageUses uses(graph.inputs.size() + graph.nodes.size());
  const auto use = [&](const Tensor& tensor) -> StorageUse& { return uses[tensor.storage().get()]; };
  graph.for_each_input([&](const Tensor& t) { use(t).is_input = true; });
  for (int64_t time = 0; time < std::ssize(graph.nodes); ++time) {
    const Node& node = graph.nodes[time];
    node.for_each_operand([&](const Tensor& t) { use(t).last_read = time; });
    const Effects effects = effects_of(node);
    effects.for_each_changed([&](const Tensor& t) { use(t).last_write = time; });
    for (const Tensor& operand : effects.addressed) use(operand).is_addressed = true;
    // Whether bytes can be viewed as another dtype depends on their offset and strides, so the layout has to stay.
    if (node.op->reinterprets) use(node.self()).is_addressed = true;
    // A view of a detached tensor cannot stand in for the same view of the original.
    if (node.is(aten().detach)) use(node.self()).has_hidden_aliases = true;
    if (effects.may_alias.empty()) continue;
    const auto entangle = [&](const Tensor& t) { use(t).has_hidden_aliases = true; };
    llvm::for_each(effects.may_alias, entangle);
    node.for_each_result(entangle);
  }
  // These results lie in their storage as the first operand does in its own, so an address in the result is an
  // address in the operand.
  for (const Node& node : llvm::reverse(graph.nodes)) {
    const Op& op = *node.op;
    const bool keeps_place = op.writes_through_view != nullptr || &op == aten().copy_.twin;
    if (keeps_place && use(node.result()).is_addressed) use(node.self()).is_addressed = true;
  }
  graph.for_each_output([&](const Tensor& t) { use(t).escapes = true; });
  for (const Mutation& mutation : graph.mutations) {
    use(mutation.value).escapes = true;
    use(mutation.input).last_write = std::ssize(graph.nodes);
  }
  return uses;
}

void for_each_graph(const Graph& graph, llvm::function_ref<void(const Graph&)> visit) {
  visit(graph);
  for (const Node& node : graph.nodes)
    for_each_region(node, [&](size_t, const Region*, const Graph& region) { for_each_graph(region, visit); });
}

ArgumentWrites writes_to_other_arguments(const Graph& graph) {
  llvm::DenseMap<const Storage*, const Input*> inputs;
  for (const Input& input : graph.inputs)
    input.value.for_each_tensor([&](const Tensor& tensor) { inputs[tensor.storage().get()] = &input; });
  ArgumentWrites writes;
  for (int64_t time = 0; time < std::ssize(graph.nodes); ++time) {
    effects_of(graph.nodes[time]).for_each_changed([&](const Tensor& target) {
      const Input* written = inputs.lookup(target.storage().get());
      if (written == nullptr) return;
      for (const auto& [storage, other] : inputs) {
        // Sharing among weights is declared in the graph, so only a user's input can be an undeclared alias.
        const bool may_be_same = (written->role == Role::input || other->role == Role::input) &&
                                 other->value.tensor().dtype() == written->value.tensor().dtype();
        if (may_be_same && other != written) writes[storage].push_back(time);
      }
    });
  }
  return writes;
}

}  // namespace primref
