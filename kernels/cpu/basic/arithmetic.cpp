// Sums, products, quotients, powers and bounds, element by element.
#include <primref/core/elements.h>
#include <primref/prims/prims.h>

#include "maps.h"
#include "simd/bounded_curves.h"

namespace primref::cpu {
namespace {

/// Single precision is computed in double where a step on the way could overflow or cancel.
template <class T>
using Doubled = std::conditional_t<std::is_same_v<T, float>, double,
                                   std::conditional_t<std::is_same_v<T, Complex64>, Complex128, T>>;

template <class T>
Doubled<T> doubled(T x) {
  return functors::convert<Doubled<T>>(x);
}

constexpr auto kScaledSum = []<class T>(T x, T y, T factor) {
  return functors::convert<T>(functors::plus(doubled(x), functors::mul(doubled(y), doubled(factor))));
};

constexpr auto kSaturatedSum = []<std::same_as<uint8_t> T>(T x, T y, T factor) -> T { return x | (y & factor); };

template <bool kSubtracts>
void sum_kernel(Call& call, const Value& /*self*/, const Value& /*other*/, const Scalar& alpha) {
  Operands operands(call);
  operands.constant = alpha.cast_to(operands.common);
  if (operands.common == DType::boolean) return map_pairs(operands, kSaturatedSum);
  if (alpha.equals(1))
    return map_pairs(operands,
                     []<class T>(T x, T y) { return kSubtracts ? functors::sub(x, y) : functors::add(x, y); });
  if constexpr (kSubtracts) {
    const Tensor factor = make_tensor(operands.common, {}, operands.constant);
    operands.constant = Elements(call.builder("neg", {factor})).scalar({});
  }
  map_pairs(operands, kScaledSum);
}

constexpr auto kQuotient = []<Inexact T>(T x, T y) {
  if constexpr (functors::kHasParts<T>) {
    return functors::convert<T>(functors::div(doubled(x), doubled(y)));
  } else {
    return functors::div(x, y);
  }
};

double truncated_remainder(double x, double y) { return std::fmod(x, y); }

constexpr auto kTruncatedQuotient = []<Real T>(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    // Doubles are divided several times as fast, and the quotient of two that are this small is cut to the right
    // integer.
    const auto is_small = [](int64_t value) { return static_cast<uint64_t>(value) + (1ULL << 52) < 1ULL << 53; };
    if (is_small(x) && is_small(y))
      return static_cast<T>(static_cast<int64_t>(static_cast<double>(x) / static_cast<double>(y)));
  }
  return functors::div_trunc(x, y);
};

template <std::integral T>
T truncated_remainder(T x, T y) {
  return functors::sub(x, functors::mul(kTruncatedQuotient(x, y), y));
}

/// 1 if the truncated quotient that leaves `rest` lies above the true one, or else 0. It takes no branch.
template <std::integral T>
T excess(T rest, T divisor) {
  return T{rest != 0} & T{functors::is_negative(static_cast<T>(rest ^ divisor))};
}

constexpr auto kRemainder = []<Real T>(T x, T y) requires(!std::same_as<T, float>) {
  const T rest = truncated_remainder(x, y);
  if constexpr (std::is_integral_v<T>) return functors::plus(rest, functors::mul(y, excess(rest, y)));
  return functors::was_rounded_up(rest, y) ? functors::plus(rest, y) : rest;
};

constexpr auto kFlooredQuotient = []<Real T>(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return functors::sub(kTruncatedQuotient(x, y), excess(truncated_remainder(x, y), y));
  } else if constexpr (std::is_same_v<T, float>) {
    if (std::isfinite(x) && std::isfinite(y)) return static_cast<float>(std::floor(double{x} / y));
  }
  return functors::div_floor(x, y);
};

/// The plain loop words the refusal.
bool divides_by_zero(const Call& call, const Operands& operands) {
  if (!is_exact(operands.common)) return false;
  const Tensor divisor = operands.y.rank() == 0 ? operands.y : all(call.builder, operands.y);
  return !Elements(divisor).get<bool>({});
}

template <BoundedCurve kCurve>
void float_pairs(float* out, Lines<float> x, Lines<float> y, float /*constant*/, int64_t lines, int64_t length) {
  for (int64_t line = 0; line < lines; ++line)
    apply_curve(kCurve, out + line * length, x.data + line * x.pitch, y.data + line * y.pitch, y.repeats, length);
}

void fmod_kernel(Call& call) { Operands(call).map<float, float>(float_pairs<BoundedCurve::fmod>); }

void remainder_kernel(Call& call) {
  const Operands operands(call);
  if (accumulator(operands.common) == DType::float32)
    return operands.map<float, float>(float_pairs<BoundedCurve::remainder>);
  divides_by_zero(call, operands) ? call.op.loop(call) : map_pairs(operands, kRemainder);
}

void division_kernel(Call& call, const Value& /*self*/, const Value& other, std::optional<std::string_view> mode) {
  const Operands operands(call, Numbers::widened);
  if (divides_by_zero(call, operands)) return call.op.loop(call);
  if (mode == "floor") return map_pairs(operands, kFlooredQuotient);
  // A quotient in half precision is rounded before it is cut, unless the divisor is a single number.
  if (mode && (!is_half(operands.common) || is_one_number(other))) return map_pairs(operands, kTruncatedQuotient);
  map_pairs(operands, kQuotient);
  if (mode) map_each(operands.out, operands.out, []<std::same_as<float> T>(T x) { return std::trunc(x); });
}

void angle_kernel(Call& call) {
  const Operands operands(call);
  if (accumulator(operands.common) == DType::float32)
    return operands.map<float, float>(float_pairs<BoundedCurve::atan2>);
  map_pairs<Vectors::no>(operands, []<std::same_as<double> T>(T y, T x) { return functors::atan2(y, x); });
}

void power_kernel(Call& call) {
  const Operands operands(call);
  if (accumulator(operands.common) == DType::float32) return operands.map<float, float>(float_pairs<BoundedCurve::pow>);
  map_pairs<Vectors::no>(operands, []<class T>(T x, T y) { return functors::pow(x, y); });
}

/// The small powers that models use are products or roots.
void power_by_number_kernel(Call& call, const Result& out, const Value& self, const Scalar& given) {
  const Tensor x = operand_in(call.builder, self, out.dtype());
  const Scalar exponent = given.cast_to(out.dtype());
  if (exponent.equals(2)) return map_each(out, x, [](auto x) { return functors::mul(x, x); });
  if (is_exact(out.dtype())) return power_kernel(call);
  const auto power = exponent.as<Complex>();
  if (is_complex(out.dtype())) {
    const std::array<Complex, 7> special{0, 1, 3, 0.5, -0.5, -1, -2};
    return llvm::is_contained(special, power) ? call.op.loop(call) : power_kernel(call);
  }
  // PyTorch takes no root for float16, which shows at -0 and at minus infinity.
  const bool takes_roots = out.dtype() != DType::float16;
  if (power == 0.5 && takes_roots)
    return map_each(out, x, []<std::floating_point T>(T x) { return functors::sqrt(x); });
  if (power == -0.5 && takes_roots)
    return map_each(out, x, []<std::floating_point T>(T x) { return static_cast<T>(1 / functors::sqrt(double{x})); });
  if (power == 1.0) return copy_(call.builder, out, x);
  if (power == 3.0) return map_each(out, x, []<std::floating_point T>(T x) { return x * x * x; });
  if (power == -1.0) return map_each(out, x, []<std::floating_point T>(T x) { return 1 / x; });
  power_kernel(call);
}

bool raises_numbers(const Call& call) {
  return has_arithmetic_operands(call) && call.results[0].tensor().dtype() != DType::boolean;
}

/// Any power of the number 1 is 1, which the formula for complex numbers does not give.
bool raises_number(const Call& call) { return raises_numbers(call) && !call.arg<Scalar>(0).equals(1); }

void clamp_kernel(Builder& b, const Result& out, const Value& self, const Value& low, const Value& high) {
  const DType dtype = out.dtype();
  const auto bound = [&](const Value& given, int64_t Interval::*end, double infinity) {
    if (!given.is_none()) return given.get<Scalar>().cast_to(dtype);
    return is_exact(dtype) ? Scalar(integer_range(dtype).*end) : Scalar(infinity);
  };
  Operands operands(out, operand_in(b, self, dtype), make_tensor(dtype, {}, bound(low, &Interval::low, -HUGE_VAL)));
  operands.constant = bound(high, &Interval::high, HUGE_VAL);
  // A bound that is NaN takes the place of every element.
  if (std::isnan(operands.constant.as<double>()) || std::isnan(Elements(operands.y).get<double>({})))
    return copy_(b, out, make_tensor(dtype, {}, Scalar(NAN)));
  map_pairs(operands, []<Real T>(T x, T least, T most) {
    const T raised = x <= least ? least : x;
    return raised >= most ? most : raised;
  });
}

}  // namespace

void add_arithmetic(AddKernel add) {
  add_overloads(add, "add", sum_kernel<false>);
  add_overloads(add, "sub", sum_kernel<true>);
  add_overloads(add, "mul", binary_kernel<decltype(kTimes), Numbers::widened>);
  add_overloads(add, "div", binary_kernel<decltype(kQuotient), Numbers::widened>);
  add_overloads(add, "div", division_kernel, "_mode");
  add_overloads(add, "remainder", remainder_kernel);
  for (const char* op : {"fmod.Tensor", "fmod.Scalar"}) add(op, {.run = fmod_kernel, .accepts = gives_narrow_floats});
  add("pow.Tensor_Scalar", {.run = power_by_number_kernel, .accepts = raises_numbers});
  add("pow.Tensor_Tensor", {.run = power_kernel, .accepts = raises_numbers});
  add("pow.Scalar", {.run = power_kernel, .accepts = raises_number});
  add("atan2", {.run = angle_kernel});

  constexpr auto kMaximum = []<Real T>(T x, T y) { return kLarger(x, y); };
  constexpr auto kMinimum = []<Real T>(T x, T y) { return kSmaller(x, y); };
  add("maximum", {.run = binary_kernel<decltype(kMaximum)>, .accepts = has_arithmetic_operands});
  add("minimum", {.run = binary_kernel<decltype(kMinimum)>, .accepts = has_arithmetic_operands});
  add("clamp", {.run = clamp_kernel, .accepts = gives_arithmetic});
  // With kernels of their own, these two activations also work in place.
  add("hardtanh", {.run = clamp_kernel, .accepts = gives_floats});
  const auto relu = [](Builder& b, const Result& out, const Value& self) { clamp_kernel(b, out, self, 0, {}); };
  add("relu", {.run = relu, .accepts = gives_floats});
}

}  // namespace primref::cpu
