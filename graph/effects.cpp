#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>

namespace primref {
namespace {

void append(Tensors& tensors, const Value& value) {
  value.for_each_tensor([&](const Tensor& tensor) { tensors.push_back(tensor); });
}

/// A region acts on the operands that its inputs stand for.
void add_region_effects(Effects& effects, const Graph& region, llvm::ArrayRef<Value> operands) {
  llvm::SmallDenseSet<const Storage*> written, maybe_written, addressed, entangled;
  const auto note = [](auto& storages, const Tensors& tensors) {
    for (const Tensor& tensor : tensors) storages.insert(tensor.storage().get());
  };
  for (const Node& node : region.nodes) {
    const Effects inner = effects_of(node);
    note(written, inner.writes);
    note(addressed, inner.addressed);
    note(maybe_written, inner.may_write);
    // A write to a hidden alias of an input reaches that input.
    note(entangled, inner.may_alias);
    if (inner.may_change_memory()) maybe_written.insert(entangled.begin(), entangled.end());
    effects.is_random = effects.is_random || inner.is_random;
    effects.may_refuse = effects.may_refuse || inner.may_refuse;
  }
  for (const Mutation& mutation : region.mutations) written.insert(mutation.input.storage().get());
  for (size_t i = 0; i < std::min(operands.size(), region.inputs.size()); ++i) {
    const auto* input = region.inputs[i].value.get_if<Tensor>();
    if (input == nullptr) continue;
    const Storage* storage = input->storage().get();
    if (written.contains(storage) || maybe_written.contains(storage))
      append(written.contains(storage) ? effects.writes : effects.may_write, operands[i]);
    if (addressed.contains(storage)) append(effects.addressed, operands[i]);
  }
}

void add_unknown_aliases(Effects& effects, const Op& op, const Args& args) {
  bool is_first = op.aliasing != Aliasing::as_schema;
  for (size_t i = 0; i < args.size(); ++i) {
    Tensors tensors;
    append(tensors, args[i]);
    if (tensors.empty()) continue;
    const Parameter& parameter = op.signature.parameters[i];
    const bool is_viewed = !parameter.alias_set.empty() && !parameter.is_written;
    if (std::exchange(is_first, false) || is_viewed) effects.may_alias.append(tensors);
  }
}

Effects call_effects(const Op& op, const Args& args, bool may_refuse) {
  Effects effects;
  effects.may_refuse = may_refuse;
  if (!op.is_known() && op.schema.empty()) {
    for (const Value& arg : args) append(effects.may_write, arg);
    effects.may_alias = effects.addressed = effects.may_write;
    effects.is_random = true;
    return effects;
  }
  if (op.writes_if == nullptr || op.writes_if(args)) {
    for (const size_t position : op.signature.writes) append(effects.writes, args[position]);
    for (const std::string_view name : op.also_writes) append(effects.writes, args[*op.signature.position_of(name)]);
  }
  if (op.uses_addresses) append(effects.addressed, args.front());
  if (!op.is_known()) add_unknown_aliases(effects, op, args);
  effects.is_random = op.is_random != nullptr && op.is_random(args);
  for (const Region& region : op.regions)
    add_region_effects(effects, graph_of(op, region, args), region_operands(op, region, args));
  return effects;
}

}  // namespace

void Effects::for_each_changed(llvm::function_ref<void(const Tensor&)> visit) const {
  for (const Tensor& tensor : writes) visit(tensor);
  for (const Tensor& tensor : may_write) visit(tensor);
}

Effects effects_of(const Node& node) {
  Effects effects = call_effects(*node.op, node.args, node.may_refuse);
  // An op without results is there for what it writes.
  if (node.results.empty() && !node.op->is_known()) effects.writes.append(std::exchange(effects.may_write, {}));
  return effects;
}

Effects effects_of(const Op& op, const Args& args) { return call_effects(op, args, true); }

}  // namespace primref
