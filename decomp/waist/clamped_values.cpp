#include "clamped_values.h"

#include <primref/internal/named_ops.h>

namespace primref {
namespace {

/// Whether the op has reached its limit long before its operand leaves half precision's range.
bool levels_off(const Op& op) {
  const NamedOps& ops = aten();
  return llvm::is_contained(std::array{&ops.exp, &ops.softmax, &ops.safe_softmax, &ops.attention}, &op);
}

}  // namespace

bool ClampedValues::admit(const Node& node, bool only_picks) {
  const Op& op = *node.op;
  Mark any;
  Mark all{true, true};
  node.for_each_operand([&](const Tensor& operand) {
    const Mark own = marks_.lookup(operand.id());
    any = {any.has_high || own.has_high, any.has_low || own.has_low, any.is_shifted || own.is_shifted,
           any.is_small || own.is_small};
    all = {all.has_high && own.has_high, all.has_low && own.has_low};
  });
  const bool is_large = any.has_high || any.has_low;
  if ((!is_large && !any.is_small) || levels_off(op)) return true;
  // A softmax tests its sums for infinities and NaN, which clamping does not change.
  if (op.comparison) return !any.is_shifted || aten().eq.has(op) || aten().ne.has(op);
  Mark result{any.has_high, any.has_low, any.is_shifted};
  if (op.is_additive) {
    result.is_shifted = is_large;
    if (!aten().add.has(op)) result.has_high = result.has_low = is_large;
  } else if (node.is(aten().maximum)) {
    result.has_low = all.has_low;
  } else if (node.is(aten().minimum)) {
    result.has_high = all.has_high;
  } else if (op.kind == OpKind::copy) {
    if (any.is_shifted || is_integer(node.result().dtype())) return false;
  } else if (!only_picks) {
    return false;
  }
  if (result.has_high || result.has_low) marks_[node.result().id()] = result;
  return true;
}

}  // namespace primref
