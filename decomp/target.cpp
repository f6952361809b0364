#include <primref/decomp/target.h>
#include <primref/refs/refs.h>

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
  return !mutation && takes_all_view_writes && stands_for_write(op);
}

bool stands_for_write(const Op& op) {
  constexpr auto kWrites = std::to_array<std::string_view>({"slice_scatter", "select_scatter", "as_strided_scatter"});
  return llvm::is_contained(kWrites, op.signature.base);
}

}  // namespace primref
