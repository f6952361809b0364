// Elementwise ops on tensors of one shape and one dtype.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "lower/operands.h"
#include "records.h"

namespace primref {
namespace {

constexpr std::string_view kTowardsZero = "trunc";

Tensor negated(Builder& b, const Tensor& x) { return b("neg", {x}); }

/// Whether truncating a division has rounded up: the remainder is not zero, and its sign differs from the divisor's.
Tensor was_rounded_up(Builder& b, const Tensor& rest, const Tensor& divisor) {
  return logical_and(b, ne(b, rest, 0), ne(b, lt(b, rest, 0), lt(b, divisor, 0)));
}

Tensor floored_integers(ExplicitBuilder& b, const Tensor& x, const Tensor& y) {
  const auto has_no_sign = [&](const Tensor& tensor) { return b.facts.range_of(tensor).lies_within(0, INT64_MAX); };
  const bool is_same = has_no_sign(x) && has_no_sign(y);
  Tensor cut = b("div.Tensor_mode", {x, y, kTowardsZero});
  return is_same ? cut : sub(b, cut, cast(b, was_rounded_up(b, sub(b, x, mul(b, cut, y)), y), x.dtype()));
}

/// Starts from the remainder, because flooring the rounded quotient could give an integer above the true quotient.
Tensor floored_floats(Builder& b, const Tensor& x, const Tensor& y) {
  const Tensor size_of_rest = remainder(b, b("abs", {x}), b("abs", {y}));
  const Tensor rest = where(b, lt(b, x, 0), negated(b, size_of_rest), size_of_rest);
  const Tensor nearly = sub(b, div(b, sub(b, x, rest), y), cast(b, was_rounded_up(b, rest, y), x.dtype()));
  const Tensor below = b("floor", {nearly});
  const Tensor whole = add(b, below, cast(b, gt(b, sub(b, nearly, below), 0.5), x.dtype()));
  const Tensor plain = div(b, x, y);
  return where(b, eq(b, y, 0), plain, where(b, eq(b, nearly, 0), mul(b, plain, 0), whole));
}

/// Returns no tensor for a truncating division of integers, the only rounded division that the explicit form keeps.
Tensor rounded_division(ExplicitBuilder& b, const Tensor& x, const Tensor& y, std::optional<std::string_view> mode) {
  if (!mode) return div(b, x, y);
  if (is_exact(x.dtype())) return mode == kTowardsZero ? Tensor() : floored_integers(b, x, y);
  const DType wide = accumulator(x.dtype());
  if (mode != kTowardsZero) return floored_floats(b, cast(b, x, wide), cast(b, y, wide));
  const Tensor plain = div(b, x, y);
  return where(b, lt(b, plain, 0), negated(b, b("floor", {negated(b, plain)})), b("floor", {plain}));
}

Tensor computed(ExplicitBuilder& b, const Call& call) {
  const Op& op = overload_on_tensors(b.ops(), call.op);
  if (&op != &call.op && &op == &aten().pow) return called_on_tensors(call, b.target);
  Tensors operands = uniform_operands(call, b.target);
  const Tensor& result = call.result();
  const DType dtype = operands.back().dtype();
  if (&op == &aten().div_rounded) {
    const auto mode = call.arg<std::optional<std::string_view>>("rounding_mode");
    if (Tensor quotient = rounded_division(b, operands[0], operands[1], mode)) return quotient;
  }
  if (is_integer(dtype) && &op == &b.ops().at("floor")) return operands[0];
  for (Tensor& operand : operands) operand = b.stretched(operand, result.shape());
  if (dtype == DType::boolean && !op.on_bools.empty())
    return b.emit_one(b.ops().at(op.on_bools), {operands[0], operands[1]});
  if (const auto divisor = call.checks.divisor(); divisor && b.keeps_asserts()) {
    const auto number = constant_in(b, operands[*divisor]);
    if (!number || number->equals(0))
      require(b, ne(b, operands[*divisor], 0), op.signature.base + ": an integer is divided by zero");
  }
  return b.emit_one(op, with_operands(call, operands));
}

Results restate_elementwise(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = call.result();
  return {b.stretched(cast(b, computed(b, call), result.dtype()), result.shape())};
}

Flaw flaw_in_elementwise(const Node& node, const Target& /*target*/) {
  if (has_alpha(*node.op, node.args)) return "it has an alpha";
  for (const auto& [parameter, arg] : llvm::zip(node.op->signature.parameters, node.args)) {
    if (parameter.type != Parameter::Type::tensor) continue;
    if (arg.get_if<Tensor>() == nullptr) return "an operand is a number";
    if (!same(arg.tensor().shape(), node.result().shape())) return "an operand is broadcast";
  }
  const bool has_byte_condition = !node.op->condition.empty() && node.self().dtype() != DType::boolean;
  return has_byte_condition || implies_conversion(*node.op, node.args, node.results) ? "an operand is promoted" : "";
}

Flaw flaw_in_rounded_division(const Node& node, const Target& target) {
  const bool is_cut =
      is_integer(node.result().dtype()) && node.arg<std::optional<std::string_view>>("rounding_mode") == kTowardsZero;
  return is_cut ? flaw_in_elementwise(node, target) : "only integers are divided with rounding, and towards zero";
}

Results pad_elementwise(Padded& p) {
  const Call call(p.b, *p.node.op, p.args);
  if (const auto divisor = call.checks.divisor()) p.mask(*divisor, iota(p.result().rank()), 1);
  return p.run();
}

Args two_floats() { return {floats({1, -3, NAN}), floats({2, -3, 0})}; }
Args two_ints() { return {ints({7, -7, 7}), ints({2, 2, -2})}; }
Args some_floats() { return {floats({0, 1, -0.5})}; }
Args positive_floats() { return {floats({0, 1, 4})}; }

constexpr PrimRules kElementwise{restate_elementwise, flaw_in_elementwise, pad_elementwise};

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"add.Tensor", "`self + other`. No bools.", two_ints}, kElementwise},
    {{"sub.Tensor", "`self - other`. No bools.", two_ints}, kElementwise},
    {{"mul.Tensor", "`self * other`. No bools.", two_ints}, kElementwise},
    {{"div.Tensor", "`self / other`, for floats and complex numbers.", two_floats}, kElementwise},
    {{"div.Tensor_mode",
      "The quotient of integers, cut towards zero as in C. `rounding_mode` is always `\"trunc\"`, and no divisor is 0. "
      "The least integer divided by -1 is itself.",
      [] { return Args{ints({7, -7, 7}), ints({2, 2, -2}), "trunc"}; }},
     {restate_elementwise, flaw_in_rounded_division, pad_elementwise}},
    {{"remainder.Tensor",
      "C's `fmod` or `%`, plus `other` if that result is not 0 and has the other sign than `other`. For integers, whose "
      "divisor is never 0, and for floats.", two_ints}, kElementwise},
    {{"pow.Tensor_Tensor",
      "C's `pow` for floats, and `exp(exponent * log(self))` for complex numbers, but 1 for an exponent of 0. For "
      "integers, repeated multiplication; a negative exponent gives 0, unless self is 1 or -1.",
      [] { return Args{ints({2, 2, -1}), ints({3, -1, -3})}; }}, kElementwise},
    {{"maximum", "The larger one, or NaN if either is. For integers and floats.", two_floats}, kElementwise},
    {{"minimum", "The smaller one, or NaN if either is. For integers and floats.", two_floats}, kElementwise},
    {{"atan2", "C's `atan2(self, other)`, for floats.", two_floats}, kElementwise},
    {{"eq.Tensor", "`self == other` as bools. NaN equals nothing, and -0 equals 0.", two_floats}, kElementwise},
    {{"ne.Tensor", "The opposite of `eq`.", two_floats}, kElementwise},
    {{"lt.Tensor", "`self < other` as bools, and false for NaN. No complex numbers. False is less than true.", two_floats},
     kElementwise},
    {{"le.Tensor", "`self <= other`, as `lt`.", two_floats}, kElementwise},
    {{"gt.Tensor", "`self > other`, as `lt`.", two_floats}, kElementwise},
    {{"ge.Tensor", "`self >= other`, as `lt`.", two_floats}, kElementwise},
    {{"bitwise_and.Tensor", "`self & other`, for bools and integers.", two_ints}, kElementwise},
    {{"bitwise_or.Tensor", "`self | other`, for bools and integers.", two_ints}, kElementwise},
    {{"bitwise_xor.Tensor", "`self ^ other`, for bools and integers.", two_ints}, kElementwise},
    {{"bitwise_not", "Flips each bit of an integer, or a bool.", [] { return Args{ints({0, 5})}; }}, kElementwise},
    {{"neg", "`-self`. No bools.", some_floats}, kElementwise},
    {{"abs", "The absolute value. That of a complex number has the dtype of its parts. No bools.", some_floats},
     kElementwise},
    {{"floor", "Rounds a float down.", some_floats}, kElementwise},
    {{"exp", "The exponential, for floats and complex numbers.", some_floats}, kElementwise},
    {{"expm1", "`exp(self) - 1`, accurate near 0, for floats and complex numbers.", some_floats}, kElementwise},
    {{"log", "The natural logarithm, for floats and complex numbers.", positive_floats}, kElementwise},
    {{"log1p", "`log(1 + self)`, accurate near 0, for floats and complex numbers.", some_floats}, kElementwise},
    {{"sqrt", "The square root, for floats and complex numbers.", positive_floats}, kElementwise},
    {{"sin", "The sine, for floats and complex numbers.", some_floats}, kElementwise},
    {{"cos", "The cosine, for floats and complex numbers.", some_floats}, kElementwise},
    {{"tanh", "The hyperbolic tangent, for floats and complex numbers.", some_floats}, kElementwise},
    {{"erf", "The error function, for floats.", some_floats}, kElementwise},
    {{"where.self", "`self` where the bool `condition` is true, and `other` elsewhere.",
      [] { return Args{example(DType::boolean, {true, false}), ints({1, 2}), ints({3, 4})}; }}, kElementwise},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> elementwise_records() { return kRecords; }

}  // namespace primref
