#include <primref/decomp/target.h>
#include <primref/meta/dims.h>
#include <primref/refs/refs.h>

#include "fit.h"

namespace primref {
namespace {

/// Forms that are only a call and a copy have to be named one by one.
std::vector<const Op*> covered_by(std::string_view name) {
  std::vector<const Op*> ops = builtin_ops().matching(name);
  if (ops.size() == 1) {
    const Op* twin = ops.front()->twin;
    if (twin != nullptr && twin->twin == ops.front()) ops.push_back(twin);
    return ops;
  }
  std::erase_if(ops, [&](const Op* op) {
    return op->form == Op::Form::out || (op->form == Op::Form::in_place && !name.ends_with('_'));
  });
  return ops;
}

}  // namespace

Target Target::prims() {
  Target target{.name = "prims", .scatter_reduce_sums = false};
  for (const Op& op : builtin_ops().all()) {
    if (op.is_prim()) target.ops.insert(&op);
  }
  return target;
}

Target Target::accelerator() {
  using enum DType;
  Target target = prims();
  target.name = "accelerator";
  for (const char* op : {"index", "index_put", "empty_strided"}) target.remove(op);
  for (const char* op : {"index_select", "index_add", "scatter.src"}) target.add(op);
  target.dtypes = {boolean, uint8, int8, int16, int32, float16, bfloat16, float32};
  target.index_dtypes = {int32};
  target.static_shapes = true;
  target.layouts = target.masks = target.negative_indices = target.mutation = false;
  return target;
}

void Target::add(std::string_view op) {
  for (const Op* covered : covered_by(op)) {
    ops.insert(covered);
    if (covered->family() == "scatter_reduce") scatter_reduce_sums = true;
  }
}

void Target::remove(std::string_view op) {
  for (const Op* covered : covered_by(op)) ops.erase(covered);
}

bool Target::lists(const Op& op) const {
  if (!op.is_known()) {
    const llvm::StringRef full = op.name();
    return unknown_ops.contains(full) || unknown_ops.contains(full.rsplit('.').first);
  }
  if (ops.contains(&op) || (op.is_prim() && op.is_assert())) return true;
  llvm::StringRef view = op.signature.base;
  // Without layouts a view is computed by its `_copy` twin, and nothing is reached by address.
  if (!layouts && op.signature.base.starts_with("as_strided")) return false;
  if (!layouts && view.consume_back("_copy")) {
    const Op* twin = builtin_ops().find(
        fmt::format("{}{}{}", view.str(), op.signature.overload.empty() ? "" : ".", op.signature.overload));
    if (twin != nullptr && twin->is_prim() && ops.contains(twin)) return true;
  }
  return !mutation && takes_all_view_writes && stands_for_write(op);
}

std::optional<std::string> Target::excess(const Op& op, const Args& args) const {
  const auto found = limits.empty() ? limits.end() : limits.find(op.family());
  if (found == limits.end()) return std::nullopt;
  const OpLimit& limit = found->second;
  std::optional<std::string> excess;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& parameter = op.signature.parameters[i].name;
    const bool is_value = !holds_indices(op, i) && parameter != "condition";
    args[i].for_each_tensor([&](const Tensor& tensor) {
      if (tensor.rank() > limit.max_rank)
        excess = fmt::format("{} is {}, with more than {}", parameter, tensor, counted(limit.max_rank, "dim"));
      if (is_value && !limit.dtypes.empty() && !limit.dtypes.contains(tensor.dtype()))
        excess = fmt::format("{} is {}, and not {}", parameter, tensor.dtype(), limit.dtypes);
    });
    const auto allowed = limit.args.find(parameter);
    if (allowed == limit.args.end()) continue;
    const bool is_dim = parameter == "dim" && args[i].size_if() != nullptr && args[0].get_if<Tensor>() != nullptr;
    const Value given = is_dim ? wrap_dim(unpack<int64_t>(args[i]), args[0].tensor()) : args[i];
    const auto is_given = [&](const Value& value) {
      const auto* number = given.get_if<Scalar>();
      if (number == nullptr || !number->is_concrete() || value.get_if<Scalar>() == nullptr)
        return describe(value) == describe(given);
      return number->as<Complex>() == value.get<Scalar>().as<Complex>();
    };
    if (llvm::none_of(allowed->second, is_given))
      excess = fmt::format("{} is {}, and not {}", parameter, given, joined(allowed->second, " or "));
  }
  return excess;
}

bool stands_for_write(const Op& op) {
  constexpr auto kWrites = std::to_array<std::string_view>({"slice_scatter", "select_scatter", "as_strided_scatter"});
  return llvm::is_contained(kWrites, op.signature.base);
}

}  // namespace primref
