// Logarithms, and the circular and hyperbolic functions. No real formula cancels, or overflows before its result does.
#include <primref/prims/reinterpret.h>

#include <cfloat>
#include <numbers>

#include "complex_functions.h"
#include "families.h"

namespace primref {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// Exact at the base's powers, so that rounding the result counts digits rightly.
Term log_to_base(const Term& x, double base) {
  Term estimate = on_each_part(x("log"), [&](const Term& part) { return part / std::log(base); });
  if (is_complex(x.dtype())) return estimate;
  Term whole = (estimate + 0.5)("floor");
  // A subnormal number has so few digits that the one nearest to a power of 10 may be far from it.
  if (base != 2) whole = whole("clamp", x.dtype() == DType::float64 ? DBL_MIN_10_EXP : FLT_MIN_10_EXP);
  return x.constant(base)("pow.Tensor_Tensor", whole).is(x).pick(whole, estimate);
}

Term exp2(const Term& x) {
  if (!is_complex(x.dtype())) return x.constant(2)("pow.Tensor_Tensor", x);
  return on_each_part(x, [](const Term& part) { return part * ln2; })("exp");
}

/// For a complex number, `tan` from `tanh` or `sinh` from `sin`.
Term by_twin(const Term& z, std::string_view twin) {
  return Parts(Parts(z).swapped().joined()(twin)).swapped().joined();
}

Term tan(const Term& x) {
  if (is_complex(x.dtype())) return by_twin(x, "tanh");
  const Term sine = x("sin");
  return sine / x("cos");
}

Term cosh(const Term& x) {
  if (is_complex(x.dtype())) {
    const Parts z(x);
    return Parts(-z.imag, z.real).joined()("cos");
  }
  const Term root = (x * 0.5)("exp");
  const Term inverse = (x * -0.5)("exp");
  const Term rising = root * 0.5 * root;
  return rising + inverse * 0.5 * inverse;
}

Term sinh(const Term& x) {
  if (is_complex(x.dtype())) return by_twin(x, "sin");
  const Term ratio = x("tanh");
  return ratio * cosh(x);
}

/// `sqrt(x * y)`, without the overflow of the product.
Term root_of_product(const Term& x, const Term& y) {
  const Term first = x("sqrt");
  return first * y("sqrt");
}

/// `sqrt(1 - x * x)`.
Term other_leg(const Term& x) {
  const Term above = x + 1;
  return root_of_product(above, 1 - x);
}

Term acosh(const Term& x) {
  if (is_complex(x.dtype())) return complex_acosh(Parts(x)).joined();
  const Term excess = x - 1;
  const Term near = (excess + root_of_product(excess, x + 1))("log1p");
  const Term far = x("log") + ln2;
  return (x > kHuge).pick(far, near);
}

Term asinh(const Term& x) {
  if (is_complex(x.dtype())) return complex_asin(Parts(x).swapped()).swapped().joined();
  const Term is_negative = x.of(has_minus_sign(*x.b, x));
  const Term a = x("abs");
  const Term square = a * a;
  const Term near = (a + square / ((square + 1)("sqrt") + 1))("log1p");
  const Term far = a("log") + ln2;
  const Term magnitude = (a > kHuge).pick(far, near);
  return is_negative.pick(-magnitude, magnitude);
}

Term atanh(const Term& x) {
  if (is_complex(x.dtype())) return complex_atanh(Parts(x)).joined();
  const Term rising = x("log1p");
  return (rising - (-x)("log1p")) * 0.5;
}

Term asin(const Term& x) { return is_complex(x.dtype()) ? complex_asin(Parts(x)).joined() : x("atan2", other_leg(x)); }

Term acos(const Term& x) { return is_complex(x.dtype()) ? complex_acos(Parts(x)).joined() : other_leg(x)("atan2", x); }

Term atan(const Term& x) {
  return is_complex(x.dtype()) ? complex_atanh(Parts(x).swapped()).swapped().joined() : x("atan2", x.constant(1));
}

Term sinc(const Term& x) {
  const Term angle = x * pi;
  const Term ratio = angle("sin") / angle;
  return x.is(0).pick(1, ratio);
}

Term complex_logaddexp(const Term& x, const Term& y) {
  const Term first = x("real");
  const Term second = y("real");
  const Term is_larger = first >= second;
  const Term larger = is_larger.pick(x, y);
  const Term usual = plain_sum(plain_difference(is_larger.pick(y, x), larger)("exp")("log1p"), larger);
  // Equal infinities have no difference.
  const Term both_rise = first("minimum", second).is(kInfinity);
  const Term power = both_rise.pick(x, 0)("exp");
  const Term risen = plain_sum(power, both_rise.pick(y, 0)("exp"))("log");
  const Term unless_nan = first("maximum", second).is(-kInfinity).pick(y, both_rise.pick(risen, usual));
  const Term has_nan = x("isnan");
  return (has_nan | y("isnan")).pick(Complex(NAN, NAN), unless_nan);
}

Term logaddexp(const Term& x, const Term& y) {
  if (is_complex(x.dtype())) return complex_logaddexp(x, y);
  const Term is_larger = x > y;
  const Term larger = is_larger.pick(x, y);
  const Term gap = is_larger.pick(y, x) - larger;
  // Equal infinities have no difference.
  return larger + x.is(y).pick(0, gap)("exp")("log1p");
}

template <bool kAddsOne>
Term xlogy(const Term& x, const Term& y) {
  const Term product = x * y(kAddsOne ? "log1p" : "log");
  const Term has_logarithm = y.is(y);
  return (x.is(0) & has_logarithm).pick(0, product);
}

Term logaddexp2(const Term& x, const Term& y) {
  return x("maximum", y) + x.is(y).pick(0, -(x - y)("abs"))("exp2")("log1p") / ln2;
}

Term entr(const Term& x) { return (x < 0).pick(-kInfinity, x.is(0).pick(0, -x * x("log"))); }

Tensor float_power(Builder& b, const Value& base, const Value& exponent) {
  const DType dtype =
      is_complex(result_type(base)) || is_complex(result_type(exponent)) ? DType::complex128 : DType::float64;
  const auto wide = [&](const Value& value) {
    return value.get_if<Tensor>() != nullptr ? Value(cast(b, value.tensor(), dtype))
                                             : value.get<Scalar>().cast_to(dtype);
  };
  const bool has_number = exponent.get_if<Scalar>() != nullptr;
  return b(base.get_if<Scalar>() != nullptr ? "pow.Scalar"
           : has_number                     ? "pow.Tensor_Scalar"
                                            : "pow.Tensor_Tensor",
           {wide(base), wide(exponent)});
}

Term hypot(const Term& x, const Term& y) {
  const Term a = x("abs");
  const Term c = y("abs");
  const Term larger = a("maximum", c);
  const Term ratio = a("minimum", c) / larger;
  const Term scaled = larger * (ratio * ratio + 1)("sqrt");
  const Term length = larger.is(0).pick(larger, scaled);
  // An infinite side beats a NaN.
  return a("fmax", c).is(kInfinity).pick(kInfinity, length);
}

Tensor logit_meta(Checker& m, const Value& self, const std::optional<Scalar>& eps) {
  Tensor result = kInexactReal.plan(m, self);
  if (eps) require_fits(m, "eps", *eps, result.dtype());
  return result;
}

Tensor logit(Call& call, Builder& b, const Result& out, const Tensor& self, std::optional<double> eps) {
  Term x = operand(b, self, out.dtype());
  if (eps && *eps >= 0) {
    // Both limits are rounded to the result's dtype, so in half precision the upper one is often 1.
    const Scalar low = Scalar(*eps).cast_to(out.dtype());
    const Term lowered = x("clamp", Value(), Scalar(1 - low.as<double>()).cast_to(out.dtype()));
    x = (x < low).pick(low, lowered);
  }
  return as_result(call, (x / (-x + 1))("log"));
}

}  // namespace

void define_transcendental(Registry& ops) {
  const auto add = [&](std::string_view name, std::string doc, UnaryFormula formula) {
    add_with_forms(ops, unary_formula(name, std::move(doc), kInexact, std::move(formula)));
  };
  add("rsqrt", "`1 / sqrt(self)`.", [](const Term& x) { return x("sqrt")("reciprocal"); });
  add("exp2", "`2 ** self`.", exp2);
  add("log2", "The logarithm to base 2.", [](const Term& x) { return log_to_base(x, 2); });
  add("log10", "The logarithm to base 10.", [](const Term& x) { return log_to_base(x, 10); });
  add("tan", "The tangent.", tan);
  add("sinh", "The hyperbolic sine.", sinh);
  add("cosh", "The hyperbolic cosine.", cosh);
  add("asin", "The inverse of `sin`.", asin);
  add("acos", "The inverse of `cos`.", acos);
  add("atan", "The inverse of `tan`.", atan);
  add("asinh", "The inverse of `sinh`.", asinh);
  add("acosh", "The inverse of `cosh`.", acosh);
  add("atanh", "The inverse of `tanh`.", atanh);
  add("sinc", "`sin(pi * self) / (pi * self)`, and 1 at 0.", sinc);

  add_with_forms(ops, binary_formula("hypot", "`sqrt(self ** 2 + other ** 2)`.", kFloats, hypot));
  add_elementwise_out_form(ops, ops.add(binary_formula("logaddexp", "`log(exp(self) + exp(other))`.",
                                                       {.lowest = Category::floating}, logaddexp)));
  add_with_forms(
      ops, binary_formula("xlogy.Tensor", "`self * log(other)`, and 0 where self is.", kInexactReal, xlogy<false>),
      "OutTensor");
  for (const char* name : {"xlogy.Scalar_Self", "xlogy.Scalar_Other"})
    ops.add(formula_op(name, "`self * log(other)`, and 0 where self is.", kInexactReal, xlogy<false>));
  for (const char* name : {"special_xlog1py", "special_xlog1py.self_scalar", "special_xlog1py.other_scalar"})
    ops.add(formula_op(name, "`self * log1p(other)`, and 0 where self is.", kInexactReal, xlogy<true>));
  ops.add(formula_op("logaddexp2", "`log2(2 ** self + 2 ** other)`.", kFloats, logaddexp2));
  ops.add(formula_op("special_entr", "`-self * log(self)`, 0 at 0, and minus infinity below.", kInexactReal, entr));
  add_each(ops, {"float_power.Tensor_Tensor", "float_power.Tensor_Scalar", "float_power.Scalar"},
           "`pow` in double precision.", float_power);
  add_in_place_form(ops, ops.add({
                             .signature = "logit(Tensor self, float? eps=None) -> Tensor",
                             .doc = "The inverse of `sigmoid`, of self kept `eps` away from 0 and 1.",
                             .meta = logit_meta,
                             .rule = logit,
                             .kind = OpKind::elementwise,
                         }));
}

}  // namespace primref
