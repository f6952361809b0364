#include "curves.h"

#include <algorithm>
#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/curves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vec = hn::Vec<Floats>;

HWY_INLINE Vec all(float value) { return hn::Set(Floats(), value); }

/// The coefficients start with the constant one.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return all(first);
  } else {
    return hn::MulAdd(x, polynomial(x, rest...), all(first));
  }
}

/// Unlike `hn::Min`, this keeps a NaN on every processor.
HWY_INLINE Vec at_most(Vec x, float bound) { return hn::IfThenElse(hn::Gt(x, all(bound)), all(bound), x); }

HWY_INLINE Vec power_of_two(hn::Vec<Integers> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Integers(), 127))));
}

/// Two factors reach the subnormal numbers and infinity.
HWY_INLINE Vec times_power_of_two(Vec x, hn::Vec<Integers> exponent) {
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::Mul(hn::Mul(x, power_of_two(half)), power_of_two(hn::Sub(exponent, half)));
}

/// `exp(x)` is `2^exponent * (1 + excess)`.
struct Exponential {
  hn::Vec<Integers> exponent;
  Vec excess;
};

HWY_INLINE Exponential reduce(Vec x) {
  // Adding this leaves a whole number in the low bits.
  const Vec rounder = all(0x1.8p23F);
  const Vec shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), rounder);
  const Vec whole = hn::Sub(shifted, rounder);
  // The first part of ln 2 is so short that its multiples are exact.
  constexpr float kHigh = 0x1.62ep-1F;
  constexpr auto kLow = static_cast<float>(std::numbers::ln2 - kHigh);
  const Vec rest = hn::NegMulAdd(whole, all(kLow), hn::NegMulAdd(whole, all(kHigh), x));
  // Pairs of terms don't wait for one another.
  const Vec square = hn::Mul(rest, rest);
  const Vec later = hn::MulAdd(square, polynomial(rest, 1.F / 720, 1.F / 5040), polynomial(rest, 1.F / 24, 1.F / 120));
  const Vec series = hn::MulAdd(square, later, polynomial(rest, 1.F / 2, 1.F / 6));
  return {hn::Sub(hn::BitCast(Integers(), shifted), hn::BitCast(Integers(), rounder)),
          hn::MulAdd(square, series, rest)};
}

HWY_INLINE Vec exp(Vec x) {
  // A normal result just takes the exponent into its bits. The way below would give the same.
  if (HWY_LIKELY(hn::AllTrue(Floats(), hn::Lt(hn::Abs(x), all(86))))) {
    const Exponential parts = reduce(x);
    const auto bits = hn::BitCast(Integers(), hn::Add(parts.excess, all(1)));
    return hn::BitCast(Floats(), hn::Add(bits, hn::ShiftLeft<23>(parts.exponent)));
  }
  // Masked scores come here by the million, and a product that underflows is slow on some processors.
  const auto vanishes = hn::Lt(x, all(-104));
  const Exponential parts = reduce(at_most(hn::IfThenZeroElse(vanishes, x), 89));
  return hn::IfThenZeroElse(vanishes, times_power_of_two(hn::Add(parts.excess, all(1)), parts.exponent));
}

HWY_INLINE Vec expm1_near_zero(Vec x) {
  const Exponential parts = reduce(x);
  const Vec scale = power_of_two(parts.exponent);
  return hn::Add(hn::Mul(scale, parts.excess), hn::Sub(scale, all(1)));
}

HWY_INLINE Vec expm1(Vec x) {
  // Further from zero, subtracting 1 loses nothing.
  const auto is_near = hn::Lt(hn::Abs(x), all(16));
  const Vec near = hn::CopySign(expm1_near_zero(hn::IfThenElseZero(is_near, x)), x);
  return hn::AllTrue(Floats(), is_near) ? near : hn::IfThenElse(is_near, near, hn::Sub(exp(x), all(1)));
}

HWY_INLINE Vec exp2(Vec x) {
  const Vec bounded = at_most(hn::Neg(at_most(hn::Neg(x), 151)), 129);
  const auto whole = hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(x), bounded));
  const Vec rest = hn::Mul(hn::Sub(bounded, hn::ConvertTo(Floats(), whole)), all(std::numbers::ln2_v<float>));
  return times_power_of_two(hn::Add(expm1_near_zero(rest), all(1)), whole);
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec excess = expm1_near_zero(hn::Mul(at_most(hn::Abs(x), 10), all(2)));
  return hn::CopySign(hn::Div(excess, hn::Add(excess, all(2))), x);
}

HWY_INLINE Vec erf(Vec x) {
  const Vec a = at_most(hn::Abs(x), 4);
  const Vec square = hn::Mul(a, a);
  const Vec series = polynomial(square, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320, 1.F / 9360,
                                -1.F / 75600, 1.F / 685440, -1.F / 6894720);
  const Vec near_zero = hn::Mul(hn::Mul(a, all(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  // A least-squares fit to `erfc(a) * exp(a^2)` on [1, 4].
  const Vec fit = polynomial(hn::Div(all(1), hn::Add(a, all(1))), 1.5973496e-4F, 0.5642761F, 0.5377689F, 0.5082196F,
                             -1.091877F, 0.49787083F);
  const Vec far = hn::Sub(all(1), hn::Mul(exp(hn::Neg(square)), fit));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, all(1)), near_zero, far), x);
}

HWY_INLINE Vec erfc(Vec x) {
  const Vec a = at_most(hn::Abs(x), 10.1F);
  // A least-squares fit to `erfc(a) * exp(a^2) * (a + 1/2)`, which is nearly level.
  const Vec fit = polynomial(hn::Div(hn::Sub(a, all(3)), hn::Add(a, all(3))), 0.626504029F, -0.0678105708F,
                             -0.0237811733F, 0.0648232493F, -0.0596358598F, 0.0341473427F, -0.0118971601F,
                             0.0012864562F, 0.000999335236F, -0.000393455573F, -0.000136148969F);
  // The square of the leading bits is exact, so the exponential has no error to magnify.
  const Vec leading = hn::And(a, hn::BitCast(Floats(), hn::Set(Integers(), -(1 << 12))));
  const Vec scaled = hn::Div(fit, hn::Add(a, all(0.5F)));
  const Vec corrected = hn::MulAdd(scaled, expm1_near_zero(hn::Mul(hn::Sub(leading, a), hn::Add(leading, a))), scaled);
  const Vec tail = hn::Mul(corrected, exp(hn::Neg(hn::Mul(leading, leading))));
  const Vec result = hn::IfThenElse(hn::Lt(x, all(0)), hn::Sub(all(2), tail), tail);
  return hn::IfThenElse(hn::Eq(x, all(0)), all(1), result);
}

/// `factor * sigmoid(x)`.
HWY_INLINE Vec gated(Vec factor, Vec x) { return hn::Div(factor, hn::Add(exp(hn::Neg(x)), all(1))); }
HWY_INLINE Vec sigmoid(Vec x) { return gated(all(1), x); }
HWY_INLINE Vec silu(Vec x) { return gated(x, x); }

HWY_INLINE Vec gelu(Vec x) {
  return hn::Mul(hn::Mul(x, all(0.5F)), hn::Add(erf(hn::Mul(x, all(1 / std::numbers::sqrt2_v<float>))), all(1)));
}

/// `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`.
HWY_INLINE Vec gelu_by_tanh(Vec x) {
  constexpr auto kSlope = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return gated(x, hn::Mul(x, polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715F)));
}

template <Vec (*kFunction)(Vec)>
void map(float* out, const float* x, int64_t count) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(kFunction(hn::LoadU(Floats(), x + i)), Floats(), out + i);
  if (i == count) return;
  std::array<float, kLanes> tail{};
  std::copy(x + i, x + count, tail.begin());
  hn::StoreU(kFunction(hn::LoadU(Floats(), tail.data())), Floats(), tail.data());
  std::copy_n(tail.begin(), count - i, out + i);
}

void apply_curve(Curve curve, float* out, const float* x, int64_t count) {
  // In the order of `Curve`.
  constexpr std::array kLoops{map<exp>,  map<tanh>,         map<erf>,   map<sigmoid>, map<silu>,
                              map<gelu>, map<gelu_by_tanh>, map<expm1>, map<erfc>,    map<exp2>};
  kLoops[static_cast<size_t>(curve)](out, x, count);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(apply_curve);

void apply_curve(Curve curve, float* out, const float* x, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_curve)(curve, out, x, count);
}

}  // namespace primref::cpu
#endif
