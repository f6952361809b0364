#include "schedule.h"

#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>

namespace primref {
namespace {

using Producers = llvm::DenseMap<const void*, size_t>;

/// The nodes of `all(ge(index, low) & lt(index, high))`, if that is the assert's condition and nothing has been
/// written since.
std::optional<std::vector<size_t>> condition_nodes(const Graph& graph, const Node& assertion,
                                                   const Producers& producers, size_t first_clean) {
  std::vector<size_t> nodes;
  const auto made_by = [&](const Value& value, const Op& op) -> const Node* {
    const auto found = value.get_if<Tensor>() != nullptr ? producers.find(value.tensor().id()) : producers.end();
    if (found == producers.end() || found->second < first_clean || graph.nodes[found->second].op.get() != &op)
      return nullptr;
    nodes.push_back(found->second);
    return &graph.nodes[found->second];
  };
  const Node* all = made_by(assertion.args[0], aten().all);
  const Node* both = made_by(all != nullptr ? all->args[0] : assertion.args[0], aten().bitwise_and);
  if (both == nullptr) return std::nullopt;
  const RangeCheck& check = *assertion.range_check;
  const auto [least, most] = integer_range(check.index.dtype());
  const auto compares = [&](const Value& side, const Op& op, const Size& bound) {
    const Node* node = made_by(side, op);
    return node != nullptr && node->args[0].get_if<Tensor>() != nullptr &&
           node->args[0].tensor().id() == check.index.id() && node->args[1].size_if() != nullptr &&
           same(*node->args[1].size_if(), bound);
  };
  const bool is_below = (surely(check.high <= most) && compares(both->args[1], aten().lt.scalar, check.high)) ||
                        compares(both->args[1], aten().le.scalar, min(check.high - 1, most));
  if (is_below && compares(both->args[0], aten().ge.scalar, max(check.low, least))) return nodes;
  return std::nullopt;
}

/// Ops whose rule starts by copying the first argument, and doesn't read it again.
bool starts_with_copy(const Op& op) {
  return op.form == Op::Form::functional || &op == &aten().clone || op.writes_through_view != nullptr;
}

/// `frees` are the values that each of the two nodes is the last to use.
bool is_follower(const Node& node, llvm::ArrayRef<const void*> frees, const Node& next,
                 llvm::ArrayRef<const void*> next_frees) {
  const Tensor* result = node.result_if();
  const Tensor* next_result = next.result_if();
  if (result == nullptr || next_result == nullptr || !llvm::is_contained(next_frees, result->id())) return false;
  const bool keeps_layout = result->dtype() == next_result->dtype() && same(result->shape(), next_result->shape()) &&
                            same(result->strides(), next_result->strides());
  if (!keeps_layout) return false;
  const auto has_other_result = [](const Node& one, llvm::ArrayRef<const void*> unread) {
    return one.any_result([&](const Tensor& other) {
      return other.id() != one.result().id() && !llvm::is_contained(unread, other.id());
    });
  };
  bool writes_another = false;
  effects_of(next).for_each_changed([&](const Tensor& target) { writes_another |= target.id() != result->id(); });
  return !writes_another && !has_other_result(node, frees) && !has_other_result(next, next_frees);
}

}  // namespace

Schedule::Schedule(const Graph& graph, bool is_region) : steps(graph.nodes.size()) {
  llvm::DenseSet<size_t> conditions;
  size_t first_clean = 0;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const Effects effects = effects_of(node);
    if (const auto nodes = node.range_check ? condition_nodes(graph, node, producers, first_clean) : std::nullopt) {
      steps[i].is_direct_check = true;
      conditions.insert(nodes->begin(), nodes->end());
    }
    if (effects.may_change_memory()) first_clean = i + 1;
    effects.for_each_changed([&](const Tensor& target) {
      written.insert(target.storage().get());
      writes.push_back({i, target.storage().get()});
    });
    const bool may_be_view = node.op->kind == OpKind::view || node.op->aliasing != Aliasing::as_schema;
    const bool may_not_copy = may_be_view && node.op->rule && !is_static(node);
    for (const Value& result : node.results) {
      result.for_each_tensor([&](const Tensor& tensor) {
        producers[tensor.id()] = i;
        if (!may_not_copy) return;
        node.for_each_operand([&](const Tensor& operand) {
          if (tensor.shares_storage(operand)) return;
          maybe_shared.insert(tensor.storage().get());
          maybe_shared.insert(operand.storage().get());
        });
      });
    }
  }

  // From the back: the values and the storages that are still read.
  llvm::DenseSet<const void*> live;
  const auto keep = [&](const Tensor& tensor) {
    live.insert(tensor.id());
    live.insert(tensor.storage().get());
  };
  llvm::DenseMap<const Storage*, size_t> input_positions;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    graph.inputs[i].value.for_each_tensor([&](const Tensor& input) {
      ++inputs_on[input.storage().get()];
      if (is_region) input_positions[input.storage().get()] = i;
    });
  }
  for (const Output& output : graph.outputs) output.value.for_each_tensor(keep);
  llvm::DenseMap<const void*, Tensor> destinations;
  for (const auto& [input, value] : graph.mutations) {
    keep(value);
    written.insert(input.storage().get());
    destinations[value.id()] = input;
  }
  const bool has_verdict = llvm::any_of(graph.outputs, [](const Output& output) { return output.is_verdict; });
  const auto may_donate = [&](const Node& node) {
    const Tensor& self = node.args[0].tensor();
    const Tensor& result = node.results[0].tensor();
    int operands = 0;
    node.for_each_operand([&](const Tensor& operand) { operands += operand.shares_storage(self) ? 1 : 0; });
    if (operands > 1 || live.contains(self.storage().get()) || maybe_shared.contains(self.storage().get()))
      return false;
    const int inputs = inputs_on.lookup(self.storage().get());
    if (is_region) return inputs <= 1;
    // An input may be updated in place only with the value that will be written back to it, and only if no verdict can
    // cancel the write-back.
    const Tensor destination = destinations.lookup(result.id());
    return inputs == 0 || (inputs == 1 && !has_verdict && destination && destination.id() == self.id() &&
                           !written.contains(result.storage().get()));
  };

  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    Step& step = steps[i];
    step.is_skipped = conditions.contains(i) && !live.contains(node.results[0].tensor().id());
    if (step.is_skipped) continue;
    step.donates = starts_with_copy(*node.op) && may_donate(node);
    if (step.donates) writes.push_back({i, node.args[0].tensor().storage().get()});
    if (step.donates && input_positions.count(node.args[0].tensor().storage().get()) != 0)
      step.donated_input = input_positions.lookup(node.args[0].tensor().storage().get());
    const auto use = [&](const Tensor& tensor) {
      if (!live.contains(tensor.id())) step.frees.push_back(tensor.id());
      keep(tensor);
    };
    for (const Value& result : node.results) result.for_each_tensor(use);
    step.is_direct_check ? use(node.range_check->index) : node.for_each_operand(use);
    step.has_follower = i + 1 < steps.size() && is_follower(node, step.frees, graph.nodes[i + 1], steps[i + 1].frees);
  }
  llvm::sort(writes, [](const Write& a, const Write& b) { return a.node < b.node; });
}

}  // namespace primref
