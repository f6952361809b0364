#include "known_values.h"

#include <primref/core/elements.h>
#include <primref/runtime/eager_builder.h>

namespace primref::cuda::compiler {
namespace {

// The reference computes the values, so these caps bound the time that planning takes.
constexpr int64_t kMostElements = 1 << 17;
constexpr int kMostDepth = 64;

}  // namespace

void KnownValues::add(const Node& node) {
  const auto* result = node.results.size() == 1 ? node.results[0].get_if<Tensor>() : nullptr;
  if (result == nullptr || !is_exact(result->dtype()) || result->numel().value() > kMostElements ||
      node.op->is_random != nullptr || !node.op->regions.empty())
    return;
  int depth = 0;
  node.for_each_operand([&](const Tensor& operand) {
    const auto found = recipes_.find(operand.id());
    depth = std::max(depth, found != recipes_.end() ? found->second.depth + 1 : kMostDepth);
  });
  if (depth < kMostDepth) recipes_[result->id()] = {&node, depth};
}

Tensor KnownValues::computed(const Tensor& value) {
  Recipe& recipe = recipes_.find(value.id())->second;
  if (recipe.computed) return recipe.computed;
  const Value args =
      Value(recipe.node->args).map([&](const Tensor& operand) { return computed(operand); }, std::identity());
  return recipe.computed =
             EagerBuilder(reference_backend()).call(*recipe.node->op, args.get<Value::List>())[0].tensor();
}

Expr* KnownValues::simplest_form(ExprGraph& graph, const Tensor& value) {
  if (recipes_.count(value.id()) == 0 || same(value.numel(), 0)) return nullptr;
  const std::vector<int64_t> numbers = values_of<int64_t>(computed(value));
  const Ints shape = concrete(value.shape());
  if (llvm::count(numbers, numbers[0]) == std::ssize(numbers)) return graph.constant(numbers[0], value.dtype(), shape);
  const bool counts = is_integer(value.dtype()) && std::ranges::equal(numbers, iota(std::ssize(numbers)));
  return counts ? graph.reshape(graph.iota(std::ssize(numbers), value.dtype()), shape) : nullptr;
}

}  // namespace primref::cuda::compiler
