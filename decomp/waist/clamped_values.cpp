#include "clamped_values.h"

#include <primref/internal/named_ops.h>

#include <cmath>

namespace primref {
namespace {

/// In float32, a fill value at least this large swallows a score that is added to it.
constexpr double kSwallowsScores = 0x1p29;

}  // namespace

double ClampedValues::clamped(double number) const {
  if (number == 0 || !std::isfinite(number)) return number;
  const double least = half_ == DType::float16 ? 0x1p-24 : 0x1p-133;
  return std::copysign(std::clamp(std::fabs(number), least, largest_finite(half_)), number);
}

bool ClampedValues::Mark::merge(const Mark& other) {
  const auto agree = [](double& own, double number) {
    if (own == 0) own = number;
    return number == 0 || own == number;
  };
  is_shifted = is_shifted || other.is_shifted;
  is_small = is_small || other.is_small;
  return agree(high, other.high) && agree(low, other.low);
}

llvm::SmallVector<ClampedValues::Mark, 3> ClampedValues::marks_of_operands(const Node& node) const {
  llvm::SmallVector<Mark, 3> marks;
  node.for_each_operand([&](const Tensor& operand) { marks.push_back(marks_.lookup(operand.id())); });
  const double least_normal = half_ == DType::float16 ? 0x1p-14 : 0x1p-126;
  for (size_t i = 0; i < node.args.size(); ++i) {
    const auto* scalar = node.args[i].get_if<Scalar>();
    if (scalar == nullptr || !scalar->is_concrete() || !node.op->holds_values(i)) continue;
    const auto number = scalar->as<double>();
    if (std::isfinite(number) && std::fabs(number) > largest_finite(half_))
      marks.push_back({std::max(number, 0.0), std::min(number, 0.0)});
    if (node.is(aten().full) && number != 0 && std::fabs(number) < least_normal) marks.push_back({.is_small = true});
  }
  return marks;
}

bool ClampedValues::admit(const Node& node, bool only_picks) {
  const Op& op = *node.op;
  const NamedOps& ops = aten();
  const auto marks = marks_of_operands(node);
  Mark result;
  if (!llvm::all_of(marks, [&](const Mark& mark) { return result.merge(mark); })) return false;
  // `exp` has reached its limit long before its operand leaves the range.
  if ((!result.has_large() && !result.is_small) || &op == &ops.exp) return true;
  if (op.comparison || &op == &ops.softmax || &op == &ops.safe_softmax) return !result.is_shifted;
  const bool takes_extreme = node.is(ops.maximum) || node.is(ops.minimum);
  if (!result.has_large() && !node.is(ops.full))
    return op.is_additive || only_picks || takes_extreme || op.kind == OpKind::copy;
  if (ops.add.has(op)) {
    const bool masks = result.high == 0 && result.low <= -kSwallowsScores && marks.size() == 2 &&
                       marks[0].has_large() != marks[1].has_large();
    if (!masks || result.is_shifted) return false;
  } else if (ops.sub.has(op)) {
    // A softmax subtracts the largest score of each row.
    if (result.high != 0 || marks.front().low == 0 || std::exchange(result.is_shifted, true)) return false;
  } else if (takes_extreme) {
    // `maximum` discards a very negative fill value for an ordinary element, and `minimum` a very positive one.
    double Mark::*beaten = node.is(ops.maximum) ? &Mark::low : &Mark::high;
    if (llvm::any_of(marks, [&](const Mark& mark) { return mark.*beaten == 0; })) result.*beaten = 0;
  } else if (op.kind == OpKind::copy ? node.result().dtype() != DType::float32 : !only_picks) {
    return false;
  }
  result.is_small = result.is_small && node.is(ops.full);
  marks_[node.result().id()] = result;
  return true;
}

}  // namespace primref
