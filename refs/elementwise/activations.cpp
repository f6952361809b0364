// `relu`, `sigmoid` and their kin. Half precision is computed in float32.
#include <cmath>
#include <numbers>

#include "families.h"
#include "formula.h"

namespace primref {
namespace {

using Formula = Term (*)(const Term& x, const Call& call);

/// A real parameter, which may be a symbolic integer.
Scalar parameter(const Call& call, size_t position) {
  const auto number = call.arg<Scalar>(position);
  return number.is_concrete() ? Scalar(number.as<double>()) : number;
}

Term scaled(const Term& x, const Scalar& factor) { return factor.equals(1) ? x : x * factor; }

Tensor float_meta(Call& call, Checker& m, const Tensor& self) {
  Tensor result = kFloats.plan(m, {self});
  for (size_t i = 1; i < call.args.size(); ++i) {
    const auto* number = call.args[i].get_if<Scalar>();
    if (number != nullptr) require_fits(m, call.op.signature.parameters[i].name, *number, accumulator(self.dtype()));
  }
  return result;
}

Op activation(std::string_view signature, std::string doc, Formula formula, Stage meta = float_meta) {
  const auto rule = [formula](Call& call, Builder& b, const Tensor& self) {
    return cast(b, formula(operand(b, self, self.dtype()), call), self.dtype());
  };
  return {.signature = signature,
          .doc = std::move(doc),
          .meta = std::move(meta),
          .rule = rule,
          .kind = OpKind::elementwise};
}

Tensor gelu_meta(Call& call, Checker& m, const Tensor& self, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh")
    fail("approximate is '{}', but must be none or tanh", approximate);
  return float_meta(call, m, self);
}

Term gelu(const Term& x, const Call& call) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Term odd_part = call.arg<std::string_view>(1) == "tanh" ? ((x * x * (0.044715 * kSlope) + kSlope) * x)("tanh")
                                                                : (x * (1 / std::numbers::sqrt2))("erf");
  return x * 0.5 * (odd_part + 1);
}

Tensor silu_meta(Checker& m, const Tensor& self) { return Domain{.lowest = Category::floating}.plan(m, {self}); }
Term silu(const Term& x, const Call& /*call*/) { return x * x("sigmoid"); }

Term leaky(const Term& x, const Value& slope) { return (x > 0).pick(x, x * slope); }
Term leaky_relu(const Term& x, const Call& call) { return leaky(x, parameter(call, 1)); }

Term elu(const Term& x, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  const auto held = [&](const Scalar& number) { return number.cast_to(x.dtype()).as<double>(); };
  const auto is_finite = [&](const Scalar& number) { return !number.is_concrete() || std::isfinite(held(number)); };
  // Eager multiplies alpha by the scale first, and that product may overflow.
  const bool folds = alpha.is_concrete() && scale.is_concrete() && !alpha.equals(1);
  const Scalar depth = folds ? Scalar(held(alpha) * held(scale)) : alpha;
  const Term bend = scaled(scaled(x, input_scale)("expm1"), depth);
  // At 0, eager takes the slope of the bend and the value of the line. The values differ if the bend is NaN there.
  const Term is_straight = is_finite(depth) && is_finite(input_scale) ? x > 0 : x >= 0;
  return folds ? is_straight.pick(scaled(x, scale), bend) : scaled(is_straight.pick(x, bend), scale);
}

Term elu_of_call(const Term& x, const Call& call) {
  return elu(x, parameter(call, 1), parameter(call, 2), parameter(call, 3));
}

Tensor selu(Builder& b, const Tensor& self) { return b("elu", {self, 1.6732632423543772, 1.0507009873554805}); }

Tensor celu(Builder& b, const Tensor& self, const Scalar& alpha) {
  if (alpha.equals(0)) fail("alpha must not be 0");
  return b("elu", {self, alpha, 1, 1 / alpha.as<double>()});
}

Term hardsigmoid(const Term& x, const Call& /*call*/) { return (x + 3)("clamp", 0, 6) / 6; }
/// The division comes last, as in PyTorch, so the largest values overflow.
Term hardswish(const Term& x, const Call& /*call*/) { return x * (x + 3)("clamp", 0, 6) / 6; }

Term softplus(const Term& x, const Call& call) {
  const Scalar beta = parameter(call, 1);
  const Term steep = scaled(x, beta);
  const Term curve = steep("exp")("log1p");
  return (steep > parameter(call, 2)).pick(x, beta.equals(1) ? curve : curve / beta);
}

Term mish(const Term& x, const Call& /*call*/) { return x * x("exp")("log1p")("tanh"); }

/// In this form the exponential cannot overflow.
Term log_sigmoid(const Term& x, const Call& /*call*/) {
  return x("minimum", x.constant(0)) - (-x("abs"))("exp")("log1p");
}

Tensor log_sigmoid_meta(Call& call, Checker& m, const Tensor& self) {
  return contiguous_result(float_meta(call, m, self));
}

/// Unlike `clamp`, this never promotes: bounds are cut to whole numbers for integers.
Scalar bound_for(const Tensor& self, const Scalar& bound) {
  if (bound.integer() != nullptr) return bound;
  return bound.cast_to(is_integer(self.dtype()) ? DType::int64 : DType::float64);
}

Tensor hardtanh_meta(Checker& m, const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  require_arithmetic(self.dtype(), Category::integer, Category::floating);
  for (const Scalar& given : {min_val, max_val}) {
    require_fits(m, "a bound", given, is_integer(self.dtype()) ? DType::int64 : DType::float64);
    const Scalar bound = bound_for(self, given);
    require_fits(m, "a bound", bound, self.dtype());
    if (self.dtype() == DType::uint8) m.require(*bound.integer() >= 0, "the bound {} is below all of uint8", bound);
  }
  return preserving_result(self);
}

Tensor hardtanh(Builder& b, const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  return b("clamp", {self, bound_for(self, min_val), bound_for(self, max_val)});
}

Tensor threshold_meta(Checker& m, const Tensor& self, const Scalar& threshold, const Scalar& value) {
  Tensor result = kRealNumbers.plan(m, {self});
  require_fits(m, "threshold", threshold, accumulator(self.dtype()));
  require_fits(m, "value", value, self.dtype());
  return result;
}

Term threshold(const Term& x, const Call& call) {
  const auto number = [&](size_t i) {
    return call.arg<Scalar>(i).is_concrete() ? call.arg<Scalar>(i).cast_to(x.dtype()) : call.arg<Scalar>(i);
  };
  return (x <= number(1)).pick(number(2), x);
}

Tensor hardshrink_meta(Checker& m, const Tensor& self, const Scalar& lambd) {
  Tensor result = kFloats.plan(m, {self});
  require_fits(m, "lambd", lambd, self.dtype());
  return result;
}

Tensor hardshrink(Call& call, Builder& b, const Tensor& self) {
  return (Term(b, self)("abs") <= parameter(call, 1)).pick(0, self);
}

Tensor softshrink_meta(Call& call, Checker& m, const Tensor& self, const Scalar& lambd) {
  Tensor result = float_meta(call, m, self);
  const bool is_valid = lambd.as<double>() >= 0 && lambd.as<double>() <= largest_finite(self.dtype());
  m.require(is_valid, "lambd is {}, but must be a finite {} that is not negative", lambd, self.dtype());
  return result;
}

Term softshrink(const Term& x, const Call& call) {
  const auto lambd = unpack<Scalar>(call.named("lambd")).cast_to(call.results[0].tensor().dtype()).as<double>();
  return x - x("clamp", -lambd, lambd);
}

Shape slope_shape(const Tensor& self, const Tensor& weight) {
  return self.rank() < 2 ? Shape(self.rank(), 1) : with_size(Shape(self.rank(), 1), 1, weight.numel());
}

Tensor prelu_meta(Checker& m, const Tensor& self, const Tensor& weight) {
  require_same_dtype(self, "weight", weight);
  require_arithmetic(self.dtype(), Category::floating, Category::floating);
  const Size channels = self.rank() < 2 ? 1 : self.size(1);
  m.require(weight.rank() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
            "weight {} must be one slope, or a vector with one for each channel of {}", weight, self);
  return preserving_result(self);
}

Tensor prelu(Builder& b, const Tensor& self, const Tensor& weight) {
  return b("_prelu_kernel", {self, view(b, weight, slope_shape(self, weight))});
}

Tensor prelu_kernel(const Term& self, const Term& weight) {
  require_floats(self);
  require_same_dtype(self, "weight", weight);
  return leaky(self, weight);
}

Tensors log_sigmoid_forward(const Term& self) { return {self("log_sigmoid"), (-self("abs"))("exp").dense()}; }

Tensor glu_meta(Checker& m, const Tensor& self, int64_t dim) {
  dim = wrap_dim(dim, self);
  m.require(mod(self.size(dim), 2) == 0, "dim {} of {} cannot be cut in halves", dim, self);
  const Tensor half = self.view(with_size(self.shape(), dim, floor_div(self.size(dim), 2)), self.strides(), 0);
  return kFloats.plan(m, {half});
}

Term glu(const Term& x, const Call& call) {
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), x);
  const Size half = floor_div(x.size(dim), 2);
  return x("slice.Tensor", dim, 0, half) * x("slice.Tensor", dim, half, half * 2)("sigmoid");
}

Tensor sigmoid(Builder& b, const Result& out, const Tensor& self) {
  const Tensor x = cast(b, self, accumulator(out.dtype()));
  return cast(b, div(b, scalar_tensor(b, 1, x.dtype()), add(b, b("exp", {b("neg", {x})}), 1)), out.dtype());
}

}  // namespace

void define_activations(Registry& ops) {
  const auto add = [&](Op op) -> const Op& {
    const Op& added = ops.add(std::move(op));
    add_out_form(ops, added, "out", {.with_self = Overlap::identical});
    return added;
  };
  const auto add_both = [&](Op op) { add_in_place_form(ops, add(std::move(op))); };
  const auto add_both_composites = [&](Op op) { add_in_place_form(ops, add_composite(ops, std::move(op))); };
  add_in_place_form(ops, ops.add({
                             .signature = "relu(Tensor self) -> Tensor",
                             .doc = "`max(self, 0)`.",
                             .meta = [](Checker& m, const Value& self) { return kRealNumbers.plan(m, self); },
                             .rule = [](Builder& b, const Tensor& self) { return maximum(b, self, 0); },
                             .kind = OpKind::elementwise,
                             .range =
                                 [](const RangeQuery& q) {
                                   return hull(q.operand(0), {0, 0});
                                 },
                         }));
  add_in_place_form(ops, ops.add({
                             .signature = "sigmoid(Tensor self) -> Tensor",
                             .doc = "`1 / (1 + exp(-self))`.",
                             .meta = [](Checker& m, const Value& self) { return kInexact.plan(m, self); },
                             .rule = sigmoid,
                             .kind = OpKind::elementwise,
                         }));
  add_both(activation(R"(gelu(Tensor self, *, str approximate="none") -> Tensor)",
                      "Self times the normal distribution function of self, or its approximation by `tanh`.", gelu,
                      gelu_meta));
  add_both(activation("silu(Tensor self) -> Tensor", "`self * sigmoid(self)`.", silu, silu_meta));
  add_both(activation("mish(Tensor self) -> Tensor", "`self * tanh(softplus(self))`.", mish));
  add_both(activation("leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor",
                      "Self, times `negative_slope` where it is negative.", leaky_relu));
  add_both(
      activation("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
                 "`scale` times self where it is positive, and times `alpha * expm1(input_scale * self)` elsewhere.",
                 elu_of_call));
  add_both_composites({.signature = "selu(Tensor self) -> Tensor",
                       .doc = "`elu` with the constants that keep a mean of 0 and a variance of 1.",
                       .rule = selu,
                       .kind = OpKind::elementwise});
  add_both_composites({.signature = "celu(Tensor self, Scalar alpha=1.0) -> Tensor",
                       .doc = "`elu` with a slope of 1 at 0.",
                       .rule = celu,
                       .kind = OpKind::elementwise});
  add_both({.signature = "hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
            .doc = "`clamp` that keeps the dtype.",
            .meta = hardtanh_meta,
            .rule = hardtanh,
            .kind = OpKind::elementwise});
  add_both_composites({.signature = "relu6(Tensor self) -> Tensor",
                       .doc = "`hardtanh` between 0 and 6.",
                       .rule =
                           [](Builder& b, const Tensor& self) {
                             return b("hardtanh", {self, 0, 6});
                           },
                       .kind = OpKind::elementwise});
  add_both(activation("hardsigmoid(Tensor self) -> Tensor", "`relu6(self + 3) / 6`.", hardsigmoid));
  add_both(activation("hardswish(Tensor self) -> Tensor", "`self * hardsigmoid(self)`.", hardswish));
  add(activation("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
                 "`log1p(exp(beta * self)) / beta`, or self where `beta * self` is above the threshold.", softplus));
  add(activation("log_sigmoid(Tensor self) -> Tensor", "The logarithm of `sigmoid`.", log_sigmoid, log_sigmoid_meta));
  Op gated = activation("glu(Tensor self, int dim=-1) -> Tensor",
                        "The first half of a dim, times the `sigmoid` of the second.", glu, glu_meta);
  gated.kind = OpKind::other;
  add_elementwise_out_form(ops, ops.add(std::move(gated)));
  add_with_forms(
      ops, activation("threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor",
                      "`value` where self is at most `threshold`, and self elsewhere.", threshold, threshold_meta));
  add({.signature = "hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
       .doc = "0 where self is within `lambd` of 0, and self elsewhere.",
       .meta = hardshrink_meta,
       .rule = hardshrink,
       .kind = OpKind::elementwise});
  add(activation("softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", "Self, moved towards 0 by at most `lambd`.",
                 softshrink, softshrink_meta));
  ops.add({.signature = "prelu(Tensor self, Tensor weight) -> Tensor",
           .doc = "`leaky_relu` with a slope for each channel.",
           .meta = prelu_meta,
           .rule = prelu});
  add_declared(ops, "_prelu_kernel", "`prelu` with slopes that broadcast to self.", prelu_kernel);
  add_declared(ops, "log_sigmoid_forward", "`log_sigmoid`, and `exp(-abs(self))`.", log_sigmoid_forward);
}

}  // namespace primref
