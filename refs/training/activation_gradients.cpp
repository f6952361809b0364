// The gradients of activations. Each takes that of the result first.
#include <numbers>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Term gelu(const Term& grad, const Term& x, std::string_view approximate) {
  if (approximate == "none")
    return grad * (((x / sqrt2)("erf") + 1) * 0.5 + x * (x * x * -0.5)("exp") * (inv_sqrtpi / sqrt2));
  if (approximate != "tanh") fail("approximate is '{}', but must be none or tanh", approximate);
  constexpr double kCubic = 0.044715;
  const Term square = x * x;
  const Term curve = ((x + square * x * kCubic) * (sqrt2 * inv_sqrtpi))("tanh");
  return grad * ((curve + 1) + x * (1 - curve * curve) * (square * (3 * kCubic) + 1) * (sqrt2 * inv_sqrtpi)) * 0.5;
}

Term elu(const Term& grad, double alpha, double scale, double input_scale, bool is_result, const Term& x) {
  if (is_result && !(alpha >= 0)) fail("with an alpha of {}, the result does not tell the input's sign", alpha);
  // The factors are in eager's order, so that the same products overflow.
  const double depth = alpha * scale;
  const Term inner = grad * input_scale;
  const Term bend = is_result ? inner * (x + depth) : inner * depth * (x * input_scale)("exp");
  return (x <= 0).pick(bend, grad * scale);
}

Term leaky_relu(const Term& grad, const Term& x, double slope, bool is_result) {
  if (is_result && !(slope >= 0)) fail("with a slope of {}, the result does not tell the input's sign", slope);
  return (x > 0).pick(grad, grad * slope);
}

/// A complex number passes for a bound if its imaginary part is 0, which the meta rule checks.
Scalar real_part(const Scalar& bound) {
  return bound.category() == Category::complex ? Scalar(bound.as<double>()) : bound;
}

/// For integers the threshold is cut to a whole number, as in `threshold` itself.
Term threshold(const Term& grad, const Term& x, const Scalar& limit) {
  return (x <= (is_integer(x.dtype()) ? limit.cast_to(x.dtype()) : real_part(limit))).pick(0, grad);
}

Term hardtanh(const Term& grad, const Term& x, const Scalar& low, const Scalar& high) {
  return ((x <= real_part(low)) | (x >= real_part(high))).pick(0, grad);
}

Term softplus(const Term& grad, const Term& x, double beta, double limit) {
  const Term scaled = x * beta;
  const Term power = scaled("exp");
  return (scaled > limit).pick(grad, grad * power / (power + 1));
}

Term mish(const Term& grad, const Term& x) {
  const Term curve = x("exp")("log1p")("tanh");
  return grad * (curve + x * x("sigmoid") * (1 - curve * curve));
}

/// Both limits are rounded to the result's dtype, as in `logit` itself.
Term logit(Call& call, const Term& grad, const Term& x, std::optional<double> eps) {
  const bool clamps = eps && !(*eps < 0);
  const DType dtype = call.results[0].tensor().dtype();
  const Scalar low = Scalar(clamps ? *eps : 0).cast_to(dtype);
  const Scalar high = Scalar(1 - low.as<double>()).cast_to(dtype);
  return ((x < low) | (x > high)).pick(clamps ? 0 : NAN, grad / (x * (1 - x)));
}

Tensor glu(Builder& b, const Term& grad, const Term& self, int64_t dim) {
  require_floats(self);
  require_same_dtype(self, "grad_output", grad);
  require(b, Condition(self.rank() > 0) && mod(self.length(dim), 2) == 0, "dim {} of {} must have an even size", dim,
          self);
  const Size half = floor_div(self.length(dim), 2);
  const Term gate = self.wide().sliced(dim, half, half * 2)("sigmoid");
  const Term by_value = gate * grad.wide();
  return self.of(cat(b, {by_value, by_value * (1 - gate) * self.wide().sliced(dim, 0, half)}, dim))
      .to(self.dtype())
      .dense();
}

Tensors prelu_meta(Checker& m, const Tensor& grad, const Tensor& self, const Tensor& weight) {
  for (const Tensor& other : {grad, weight}) require_same_dtype(self, "each operand", other);
  const Tensor by_self = kFloats.plan(m, {self, weight, grad});
  return {by_self, Tensor::fresh(by_self.dtype(), by_self.shape(), by_self.strides())};
}

/// The gradient by the slopes is not yet summed to their shape.
Tensors prelu(const Result& out, const Term& grad, const Term& self, const Term& weight) {
  const Term is_positive = self.expanded(out.shape()) > 0;
  return {is_positive.pick(grad, weight * grad), is_positive.pick(0, self * grad)};
}

Tensor rrelu(const Term& grad, const Term& x, const Term& noise, const Scalar& lower, const Scalar& upper,
             bool training, bool is_result) {
  if (training) return noise * grad;
  if (lower.as<Complex>().imag() != 0 || upper.as<Complex>().imag() != 0)
    fail("lower is {} and upper is {}, but both must be real", lower, upper);
  return grad("leaky_relu_backward", x, (lower.as<double>() + upper.as<double>()) / 2, is_result);
}

/// It has no use for the forward op's buffer, which is empty on a GPU.
Tensor log_sigmoid(Builder& b, const Term& grad, const Term& self) {
  require_floats(self);
  require_same_dtype(self, "grad_output", grad);
  return copy_as(b, (grad.wide() * (-self.wide())("sigmoid")).to(grad.dtype()), preserving_result(grad));
}

template <bool kOfLogarithm>
Tensor softmax(Builder& b, const Term& grad, const Term& output, int64_t dim) {
  require_floats(grad);
  require_same_dtype(grad, "output", output);
  require(b, equal_sizes(grad.shape(), output.shape()), "{} and output {} differ in shape", grad, output);
  const Term g = grad.wide();
  const Term y = output.wide();
  return (kOfLogarithm ? g - y("exp") * g.summed({dim}, true) : y * (g - (g * y).summed({dim}, true)))
      .to(grad.dtype())
      .dense();
}

/// The dtype to which eager converts an op's numbers: the result's own, or float32 for a half-precision result.
enum class NumbersIn : bool { result, accumulator };

/// Adds to the op's meta rule that each number among the arguments must fit that dtype.
void require_numbers_fit(Op& op, NumbersIn numbers_in) {
  op.meta = [general = op.meta, numbers_in](Call& call) {
    general(call);
    const DType own = call.result().dtype();
    const DType dtype = numbers_in == NumbersIn::result ? own : accumulator(own);
    for (size_t i = 0; i < call.args.size(); ++i) {
      const auto* number = call.args[i].get_if<Scalar>();
      if (number != nullptr) require_fits(call.checks, call.op.signature.parameters[i].name, *number, dtype);
    }
  };
}

}  // namespace

void define_activation_gradients(Registry& ops) {
  const auto add = [&](std::string_view name, Stage formula, Domain domain = kFloats) -> Op& {
    return ops.add(formula_op(fmt::format("{}_backward", name), fmt::format("The gradient of `{}`.", name), domain,
                              std::move(formula)));
  };
  // A number that is compared with an element is first rounded as the element is.
  const auto held = [](const Call& call, size_t position) {
    return call.arg<Scalar>(position).cast_to(call.results[0].tensor().dtype());
  };
  constexpr Domain kFloatsOrComplex{.lowest = Category::floating};
  // These two are laid out as their input is, and the others as the gradient is.
  const auto like_input = [](Domain domain) {
    return [domain](Checker& m, const Value& grad, const Value& self) { return domain.plan(m, {self, grad}); };
  };
  Op& leaky = add("leaky_relu", leaky_relu);
  leaky.meta = like_input(kFloats);
  require_numbers_fit(leaky, NumbersIn::accumulator);
  Op& thresholded = add("threshold", threshold);
  thresholded.meta = like_input(kRealNumbers);
  require_numbers_fit(thresholded, NumbersIn::accumulator);
  require_numbers_fit(add("hardtanh", hardtanh), NumbersIn::accumulator);
  const auto shrink = [held](Call& call, const Term& grad, const Term& x) {
    return (x("abs") <= held(call, 2)).pick(0, grad);
  };
  for (const char* name : {"hardshrink", "softshrink"}) require_numbers_fit(add(name, shrink), NumbersIn::result);
  add("hardsigmoid",
      [](const Term& grad, const Term& x) { return (x("abs") < 3).pick(grad * static_cast<double>(1.0F / 6), 0); });
  add("hardswish",
      [](const Term& grad, const Term& x) { return (x <= -3).pick(0, (x < 3).pick(grad * (x / 3 + 0.5), grad)); });
  add(
      "sigmoid", [](const Term& grad, const Term& y) { return grad * ((1 - y) * y)("conj_physical"); },
      kFloatsOrComplex);
  add(
      "tanh", [](const Term& grad, const Term& y) { return grad * (1 - y * y)("conj_physical"); }, kFloatsOrComplex);
  add(
      "silu",
      [](const Term& grad, const Term& x) {
        const Term gate = x("sigmoid");
        return grad * (gate * (x * (1 - gate) + 1))("conj_physical");
      },
      kFloatsOrComplex);
  require_numbers_fit(add("softplus", softplus), NumbersIn::accumulator);
  add("gelu", gelu);
  require_numbers_fit(add("elu", elu), NumbersIn::accumulator);
  add("mish", mish);
  require_numbers_fit(add("logit", logit), NumbersIn::result);
  add_declared(ops, "native_dropout_backward", "The gradient of `native_dropout`.",
               [](const Term& grad, const Term& mask, double scale) { return grad * mask * scale; });
  add_planned(ops, "_prelu_kernel_backward", "The gradients of `prelu`, by self and by each element's slope.",
              prelu_meta, prelu);
  add_declared(ops, "rrelu_with_noise_backward", "The gradient of `rrelu`.", rrelu);
  add_declared(ops, "log_sigmoid_backward", "The gradient of `log_sigmoid`.", log_sigmoid);
  add_declared(ops, "glu_backward", "The gradient of `glu`.", glu);
  add_declared(ops, "_softmax_backward_data", "The gradient of `softmax`.", softmax<false>);
  add_declared(ops, "_log_softmax_backward_data", "The gradient of `log_softmax`.", softmax<true>);
}

}  // namespace primref
