// Rounding, signs, and small sums and products, element by element.
#include <primref/prims/reinterpret.h>

#include <numbers>

#include "complex_functions.h"
#include "families.h"

namespace primref {
namespace {

Term ceil(const Term& x) { return is_exact(x.dtype()) ? x : -(-x)("floor"); }

Term trunc(const Term& x) { return is_exact(x.dtype()) ? x : x("div.Scalar_mode", 1, "trunc"); }

Term round(const Term& x) {
  if (is_exact(x.dtype())) return x;
  const Term below = x("floor");
  const Term rest = x - below;
  const Term half = below * 0.5;
  const Term is_odd = half("floor").is_not(half);
  const Term breaks_tie = rest.is(0.5) & is_odd;
  const Term goes_up = (rest > 0.5) | breaks_tie;
  return goes_up.pick(ceil(x), below);
}

Tensor round_decimals(Call& call, Builder& b, const Tensor& self, int64_t decimals) {
  const Term x = operand(b, self, self.dtype());
  if (decimals == 0) return as_result(call, x("round"));
  const double scale = std::pow(10.0, std::fabs(static_cast<double>(decimals)));
  return as_result(call, decimals > 0 ? (x * scale)("round") / scale : (x / scale)("round") * scale);
}

Term sign(const Term& x) {
  if (x.dtype() == DType::boolean) return x;
  if (is_complex(x.dtype())) {
    const Term is_zero = x.is(0);
    const Term size = is_zero.pick(1, x("abs"));
    return is_zero.pick(0, on_each_part(x, [&](const Term& part) { return part / size; }));
  }
  const Term positive = (x > 0).to(x.dtype());
  return positive - (x < 0).to(x.dtype());
}

Term copysign(const Term& x, const Term& y) {
  const Term magnitude = x("abs");
  const Term is_negative = y("signbit");
  return is_negative.pick(-magnitude, magnitude);
}

Term fmod(const Term& x, const Term& y) {
  if (is_exact(x.dtype())) return x - x("div.Tensor_mode", y, "trunc") * y;
  // Between positive numbers both remainders are the same, and exact.
  const Term dividend = x("abs");
  const Term rest = (dividend % y("abs"))("abs");
  return x.of(has_minus_sign(*x.b, x)).pick(-rest, rest);
}

Op fmod_op(const Registry& ops, std::string_view type) {
  Op op = binary_formula(fmt::format("fmod.{}", type), "The remainder that has the sign of self.", kRealNumbers, fmod);
  op.meta = ops.at("remainder.Tensor").meta;
  return op;
}

BinaryFormula ignoring_nan(std::string_view extreme) {
  return [extreme](const Term& x, const Term& y) {
    if (is_exact(x.dtype())) return x(extreme, y);
    const Term first = x("isnan").pick(y, x);
    return first(extreme, y("isnan").pick(x, y));
  };
}

Tensor nan_to_num(Call& call, Builder& b, const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  Term x(b, self);
  if (is_exact(self.dtype())) return as_result(call, x);
  if (is_complex(self.dtype())) {
    const Term parts = x("view_as_real")("nan_to_num", nan, posinf, neginf);
    return b("view_as_complex", {reinterpretable(b, parts, self.dtype())});
  }
  const auto held = [&](double number) { return Scalar(number).cast_to(self.dtype()); };
  const double largest = largest_finite(self.dtype());
  Term result = x("isnan").pick(held(nan.value_or(0)), x);
  result = x.is(kInfinity).pick(held(posinf.value_or(largest)), result);
  return x.is(-kInfinity).pick(held(neginf.value_or(-largest)), result);
}

Tensor scaled_sum_meta(Call& call, Checker& m, const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                       const Scalar& value) {
  if (call.op.family() == "addcdiv" && is_exact(tensor1.dtype()) && is_exact(tensor2.dtype()))
    fail("{} and {} are both integers; divide them with div first", tensor1, tensor2);
  Tensor result = kNumbers.plan(m, {self, tensor1, tensor2});
  require_fits(m, "value", value, accumulator(result.dtype()));
  return result;
}

template <bool kDivides>
Tensor scaled_sum(Call& call, Builder& b, const Result& out, const Tensor& self, const Tensor& tensor1,
                  const Tensor& tensor2, const Scalar& value) {
  const Term base = operand(b, self, out.dtype());
  const Term factor = operand(b, tensor1, out.dtype());
  const Term x = value.equals(1) && !is_complex(out.dtype()) ? factor : factor * value.cast_to(base.dtype());
  const Term y = operand(b, tensor2, out.dtype());
  return as_result(call, plain_sum(base, kDivides ? x / y : x * y));
}

Tensor lerp_meta(Checker& m, const Tensor& self, const Tensor& end, const Value& weight) {
  require_same_dtype(self, "end", end);
  if (const auto* number = weight.get_if<Scalar>()) {
    require_fits(m, "weight", *number, accumulator(self.dtype()));
    return Domain{.lowest = Category::floating}.plan(m, {self, end});
  }
  if (weight.tensor().rank() > 0) require_same_dtype(self, "weight", weight.tensor());
  return Domain{.lowest = Category::floating}.plan(m, {self, end, weight});
}

Tensor lerp(Call& call, Builder& b, const Result& out, const Tensor& self, const Tensor& end, const Value& weight) {
  const Term from = operand(b, self, out.dtype());
  const Term to = operand(b, end, out.dtype());
  const Term w = operand(b, weight, weight.get_if<Scalar>() != nullptr ? from.dtype() : out.dtype());
  // Starting from the nearer end makes both ends exact.
  const Term is_near = w("abs") < 0.5;
  const Term start = is_near.pick(from, to);
  const Term share = is_near.pick(w, w - 1);
  return as_result(call, plain_sum(start, share * plain_difference(to, from)));
}

Tensor rsub(Builder& b, const Tensor& self, const Value& other, const Value& alpha) {
  const auto* number = other.get_if<Scalar>();
  if (number == nullptr) return b("sub.Tensor", {other, self, alpha});
  if (number->category() == Category::boolean) fail("a bool cannot take part in a subtraction");
  return b("sub.Tensor", {number_beside(b, *number, self), self, alpha});
}

/// Adds an op that keeps its operand's dtype, with its forms.
void add_keeping(Registry& ops, Op op, std::string_view out_overload = "out") {
  add_with_forms(ops, std::move(op), out_overload, OutCasts::no);
}

void define_rounding(Registry& ops) {
  add_keeping(ops, unary_formula("ceil", "Rounds up.", kRealNumbers, ceil));
  add_keeping(ops, unary_formula("trunc", "Rounds towards 0.", kRealNumbers, trunc));
  add_keeping(
      ops, unary_formula("round", "Rounds to the nearest integer; a tie goes to the even one.", kRealNumbers, round));
  add_keeping(ops,
              unary_formula("frac", "`self - trunc(self)`.", kFloats, [](const Term& x) { return x - x("trunc"); }));
  add_keeping(ops,
              {
                  .signature = "round.decimals(Tensor self, *, int decimals) -> Tensor",
                  .doc = "Rounds to a number of decimal places.",
                  .meta = [](Checker& m, const Value& self) { return kFloats.plan(m, self); },
                  .rule = round_decimals,
                  .kind = OpKind::elementwise,
              },
              "decimals_out");
}

void define_bounds(Registry& ops) {
  for (const std::string_view side : {"min", "max"}) {
    for (const std::string_view type : {"Scalar", "Tensor"}) {
      const std::string_view overload = type == "Tensor" ? ".Tensor" : "";
      const auto rule = [side, clamp = fmt::format("clamp{}", overload)](Builder& b, const Tensor& self,
                                                                         const Value& bound) {
        return side == "min" ? b(clamp, {self, bound}) : b(clamp, {self, {}, bound});
      };
      add_in_place_form(
          ops, add_composite(ops, {
                                      .signature = fmt::format("clamp_{0}{1}(Tensor self, {2} {0}) -> Tensor", side,
                                                               overload, type),
                                      .doc = fmt::format("`clamp` with only `{}`.", side),
                                      .rule = rule,
                                      .kind = OpKind::elementwise,
                                  }));
    }
  }
}

void define_quotients(Registry& ops) {
  add_number_first(ops, "remainder");
  add_with_forms(ops,
                 unary_formula("reciprocal", "`1 / self`.", kInexact, [](const Term& x) { return x.constant(1) / x; }));
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    add_with_forms(ops, fmod_op(ops, type), fmt::format("{}_out", type));
    const Op& floored =
        add_composite(ops, {
                               .signature = fmt::format("floor_divide{}(Tensor self, {} other) -> Tensor",
                                                        type == "Scalar" ? ".Scalar" : "", type),
                               .doc = "Python's `self // other`.",
                               .takes_numbers = true,
                               .rule =
                                   [](Builder& b, const Value& self, const Value& other) {
                                     return b("div.Tensor_mode", {self, other, "floor"});
                                   },
                               .kind = OpKind::elementwise,
                           });
    add_in_place_form(ops, floored, type);
  }
}

void define_combinations(Registry& ops) {
  for (const std::string_view name : {"addcmul", "addcdiv"}) {
    const bool divides = name == "addcdiv";
    add_with_forms(ops, {
                            .signature = fmt::format(
                                "{}(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor", name),
                            .doc = fmt::format("`self + value * tensor1 {} tensor2`.", divides ? '/' : '*'),
                            .meta = scaled_sum_meta,
                            .rule = divides ? scaled_sum<true> : scaled_sum<false>,
                            .kind = OpKind::elementwise,
                        });
  }
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    add_in_place_form(ops,
                      ops.add({
                          .signature = fmt::format("lerp.{0}(Tensor self, Tensor end, {0} weight) -> Tensor", type),
                          .doc = "`self + weight * (end - self)`.",
                          .meta = lerp_meta,
                          .rule = lerp,
                          .kind = OpKind::elementwise,
                      }));
    add_composite(ops, {
                           .signature = fmt::format("rsub.{0}(Tensor self, {0} other, {1}Scalar alpha=1) -> Tensor",
                                                    type, type == "Tensor" ? "*, " : ""),
                           .doc = "`other - alpha * self`.",
                           .takes_numbers = true,
                           .rule = rsub,
                           .kind = OpKind::elementwise,
                       });
  }
}

}  // namespace

void define_arithmetic(Registry& ops) {
  define_rounding(ops);
  define_bounds(ops);
  define_quotients(ops);
  define_combinations(ops);
  add_keeping(ops, unary_formula("sign", "-1, 0 or 1; NaN gives 0.", kOrdered, sign));
  add_keeping(ops, unary_formula("sgn", "`sign`, or the direction of a complex number.", kAny, sign));
  constexpr double kDegree = std::numbers::pi / 180;
  add_in_place_form(ops, ops.add(unary_formula("deg2rad", "Degrees as radians.", kInexactReal,
                                               [](const Term& x) { return x * kDegree; })));
  add_in_place_form(ops, ops.add(unary_formula("rad2deg", "Radians as degrees.", kInexactReal,
                                               [](const Term& x) { return x * (1 / kDegree); })));
  add_in_place_form(ops, add_composite(ops, {
                                                .signature = "square(Tensor self) -> Tensor",
                                                .doc = "`self ** 2`.",
                                                .rule =
                                                    [](Builder& b, const Tensor& self) {
                                                      return b("pow.Tensor_Scalar", {self, 2});
                                                    },
                                                .kind = OpKind::elementwise,
                                            }));
  constexpr const char* kCopysign = "The magnitude of self with the sign of `other`.";
  add_with_forms(ops, binary_formula("copysign.Tensor", kCopysign, kInexactReal, copysign));
  add_with_forms(ops, binary_formula("copysign.Scalar", kCopysign, kInexactReal, copysign), "Scalar_out");
  add_elementwise_out_form(
      ops, ops.add(binary_formula("fmax", "The larger of each pair; NaN loses.", kOrdered, ignoring_nan("maximum"))));
  add_elementwise_out_form(
      ops, ops.add(binary_formula("fmin", "The smaller of each pair; NaN loses.", kOrdered, ignoring_nan("minimum"))));
  add_in_place_form(
      ops,
      ops.add({
          .signature = "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
          .doc = "Replaces NaN and the infinities, by default with 0 and the largest finite values.",
          .meta = [](Checker& m, const Value& self) { return kAny.plan(m, self); },
          .rule = nan_to_num,
          .kind = OpKind::elementwise,
      }));
}

}  // namespace primref
