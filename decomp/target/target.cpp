#include <primref/decomp/target.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/refs/refs.h>

namespace primref {
namespace {

/// A limit on this parameter counts from the front, as the target file's format says.
constexpr std::string_view kDimParameter = "dim";

/// An `out=` form, and an in-place form that is only a call and a copy, must be listed by its own name.
std::vector<const Op*> covered_by(const Target& target, std::string_view name) {
  std::vector<const Op*> ops = (target.registry != nullptr ? *target.registry : builtin_ops()).matching(name);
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

/// Without layouts, a listed view stands for its `_copy` twin, and `reshape` for `view`. A view that has no twin, or
/// that uses addresses, is lowered.
void list_views_as_copies(Target& target) {
  std::vector<const Op*> views;
  for (const Op* op : target.ops) {
    if ((op->kind == OpKind::view || op->uses_addresses) && !op->is_prim()) views.push_back(op);
  }
  for (const Op* view : views) {
    const std::string& overload = view->signature.overload;
    const Op* twin = builtin_ops().find(view->signature.base + "_copy" + (overload.empty() ? "" : "." + overload));
    if (twin != nullptr && twin->copies_view == view && !view->uses_addresses && !target.excluded.contains(twin)) {
      target.ops.insert(twin);
      continue;
    }
    target.ops.erase(view);
    if (view->is_view_if != nullptr && !target.excluded.contains(&aten().view)) target.ops.insert(&aten().view);
  }
}

}  // namespace

Target Target::prims() {
  Target target = prims(builtin_ops());
  target.registry = nullptr;
  return target;
}

Target Target::prims(const Registry& ops) {
  Target target{.name = "prims", .scatter_reduce_sums = false, .registry = &ops};
  ops.for_each([&](const Op& op) {
    if (op.is_prim()) target.ops.insert(&op);
  });
  return target;
}

Target Target::accelerator() {
  using enum DType;
  Target target = prims();
  target.name = "accelerator";
  for (const char* op : {"index", "index_put", "empty_strided", "view.dtype"}) target.remove(op);
  for (const char* op : {"index_select", "index_add", "scatter.src"}) target.add(op);
  target.dtypes = {boolean, uint8, int8, int16, int32, float16, bfloat16, float32};
  target.index_dtypes = {int32};
  target.static_shapes = true;
  target.layouts = target.masks = target.negative_indices = target.mutation = false;
  return target;
}

Target Target::explicit_form() {
  Target target = prims();
  target.name = "explicit";
  for (const Op* product : {&aten().mm_dtype, &aten().bmm_dtype}) target.ops.insert(product);
  target.is_explicit = true;
  target.normalize();
  return target;
}

void Target::add(std::string_view op) {
  const std::vector<const Op*> overloads = covered_by(*this, op);
  for (const Op* covered : overloads) {
    // A backend with `mm` need not have a result in another dtype, so `mm.dtype` goes only by its own name.
    if (overloads.size() > 1 && covered->plain_product != nullptr) continue;
    ops.insert(covered);
    excluded.erase(covered);
    if (covered->is_form_of(aten().scatter_reduce_)) scatter_reduce_sums = true;
  }
}

void Target::remove(std::string_view op) {
  for (const Op* covered : covered_by(*this, op)) {
    ops.erase(covered);
    excluded.insert(covered);
  }
}

bool Target::lists(const Op& op) const {
  // Passes may merge two equal tensors, so no target can keep an op that reshapes a handle.
  if (op.reshapes_handle && op.is_known()) return false;
  if (ops.contains(&op)) return true;
  // An op may have been unknown to the primref for which the target was written.
  const llvm::StringRef full = op.name();
  if (!unknown_ops.empty() && (unknown_ops.contains(full) || unknown_ops.contains(full.rsplit('.').first))) return true;
  if (!op.is_known() || (!excluded.empty() && excluded.contains(&op))) return false;
  if (op.is_prim() && op.is_assert()) return true;
  // Without layouts a view is computed by its `_copy` twin, and nothing is reached by address.
  if (!layouts && op.uses_addresses) return false;
  if (!layouts && op.copies_view != nullptr && op.copies_view->is_prim() && ops.contains(op.copies_view)) return true;
  return !mutation && takes_all_view_writes && stands_for_write(op);
}

void Target::normalize() {
  if (is_explicit) {
    layouts = masks = negative_indices = false;
    widen_half_sums = true;
  }
  if (!holds(DType::float32)) widen_half_sums = false;
  if (max_rank < kMaxRank) layouts = false;
  if (!holds(DType::int64)) index_dtypes = {DType::int32};
  if (!layouts || !holds(DType::int64) || asserts == Asserts::output) mutation = false;
  if (!layouts) list_views_as_copies(*this);
}

std::optional<std::string> Target::excess(const Op& op, const Args& args) const {
  const auto found = limits.empty() ? limits.end() : limits.find(op.family());
  if (found == limits.end()) return std::nullopt;
  const OpLimit& limit = found->second;
  std::optional<std::string> excess;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& parameter = op.signature.parameters[i].name;
    const bool is_value = !op.holds_indices(i) && parameter != op.condition;
    args[i].for_each_tensor([&](const Tensor& tensor) {
      if (tensor.rank() > limit.max_rank)
        excess = fmt::format("{} is {}, with more than {}", parameter, tensor, counted(limit.max_rank, "dim"));
      if (!is_concrete(Sizes(tensor.shape()).drop_front(std::min(limit.first_static_dim, tensor.rank()))))
        excess = fmt::format("{} is {}, with a symbolic size", parameter, tensor);
      if (is_value && !limit.dtypes.empty() && !limit.dtypes.contains(tensor.dtype()))
        excess = fmt::format("{} is {}, and not {}", parameter, tensor.dtype(), limit.dtypes);
    });
    if (limit.first_static_dim < kMaxRank)
      args[i].for_each_symbol(
          [&](const Size& symbol) { excess = fmt::format("{} has the symbol {}", parameter, symbol); });
    const auto allowed = limit.args.find(parameter);
    if (allowed == limit.args.end()) continue;
    const bool is_dim =
        parameter == kDimParameter && args[i].size_if() != nullptr && args[0].get_if<Tensor>() != nullptr;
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
  const Op* view = op.writes_through_view;
  return view == &aten().slice || view == &aten().select || view == &aten().as_strided;
}

}  // namespace primref
