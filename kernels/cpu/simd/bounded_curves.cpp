#include "bounded_curves.h"

#include <primref/functors/functors.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/bounded_curves.cpp"
#include <hwy/foreach_target.h>
// Each target includes these anew.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using enum BoundedCurve;

template <class D, class V>
HWY_INLINE auto is_above(D d, V x, hn::TFromD<D> bound) {
  return hn::And(hn::Gt(x, hn::Set(d, bound)), hn::Lt(x, hn::Set(d, std::numeric_limits<hn::TFromD<D>>::max())));
}

// Each function says where its vector form holds. `Wide` is the type in which that form is computed.

template <BoundedCurve kCurve, class T>
struct Unary {
  static constexpr bool kIsCircular = kCurve == sin || kCurve == cos || kCurve == tan;
  /// In double, a power of the base gives a result that rounds to a whole number.
  static constexpr bool kHasBase = kCurve == log2 || kCurve == log10;
  using Wide = std::conditional_t<kIsCircular || kHasBase, double, T>;

  template <class D, class V>
  static HWY_INLINE auto holds(D d, V x, V /*y*/) {
    const auto is_within = [&](Wide bound) HWY_ATTR { return hn::Lt(hn::Abs(x), hn::Set(d, bound)); };
    if constexpr (kIsCircular) {
      // The vector form would lose the sign of a zero.
      return hn::And(hn::Ne(x, hn::Zero(d)), is_within(39'000));
    } else if constexpr (kCurve == exp || kCurve == sinh || kCurve == cosh || kCurve == expm1) {
      return is_within(std::is_same_v<T, float> ? 87 : 700);
    } else if constexpr (kCurve == asin || kCurve == acos || kCurve == atanh) {
      return is_within(1);
    } else if constexpr (kCurve == log || kHasBase) {
      return is_above(d, x, std::numeric_limits<Wide>::min());
    } else if constexpr (kCurve == log1p || kCurve == acosh) {
      return is_above(d, x, kCurve == acosh ? 1 : -1);
    } else {
      return hn::IsFinite(x);
    }
  }

  template <class D, class V>
  static HWY_INLINE V of(D d, V x, V /*y*/) {
    if constexpr (kCurve == exp) return hn::Exp(d, x);
    if constexpr (kCurve == expm1) return hn::CopySign(hn::Expm1(d, x), x);
    if constexpr (kCurve == log) return hn::Log(d, x);
    if constexpr (kCurve == log2) return hn::Mul(hn::Log(d, x), hn::Set(d, std::numbers::log2e));
    if constexpr (kCurve == log10) return hn::Mul(hn::Log(d, x), hn::Set(d, std::numbers::log10e));
    if constexpr (kCurve == log1p) return hn::Log1p(d, x);
    if constexpr (kCurve == sin) return hn::Sin(d, x);
    if constexpr (kCurve == cos) return hn::Cos(d, x);
    if constexpr (kCurve == tan) return hn::Div(hn::Sin(d, x), hn::Cos(d, x));
    if constexpr (kCurve == asin) return hn::Asin(d, x);
    if constexpr (kCurve == acos) return hn::Acos(d, x);
    if constexpr (kCurve == atan) return hn::Atan(d, x);
    if constexpr (kCurve == sinh) return hn::Sinh(d, x);
    if constexpr (kCurve == tanh) return hn::Tanh(d, x);
    if constexpr (kCurve == asinh) return hn::Asinh(d, x);
    if constexpr (kCurve == acosh) return hn::Acosh(d, x);
    if constexpr (kCurve == atanh) return hn::Atanh(d, x);
    if constexpr (kCurve == cosh) {
      const V half = hn::Set(d, 0.5);
      const V rising = hn::Exp(d, hn::Abs(x));
      return hn::Add(hn::Mul(half, rising), hn::Div(half, rising));
    }
  }

  static T plain(T x, T /*y*/) {
    // In the order of `BoundedCurve`.
    static constexpr std::array<double (*)(double), 18> kFunctions{
        std::exp,  std::expm1, std::log,  std::log2, std::log10, std::log1p, std::sin,   std::cos,   std::tan,
        std::asin, std::acos,  std::atan, std::sinh, std::cosh,  std::tanh,  std::asinh, std::acosh, std::atanh};
    return static_cast<T>(kFunctions[static_cast<size_t>(kCurve)](x));
  }
};

struct Power {
  using Wide = double;
  template <class D, class V>
  static HWY_INLINE auto holds(D d, V x, V y) {
    return hn::And(is_above(d, x, 0), hn::IsFinite(y));
  }
  template <class D, class V>
  static HWY_INLINE V of(D d, V x, V y) {
    // Beyond this, a float is 0 or infinite.
    const V bound = hn::Set(d, 200);
    return hn::Exp(d, hn::Min(hn::Max(hn::Mul(hn::Log(d, x), y), hn::Neg(bound)), bound));
  }
  static float plain(float x, float y) { return std::pow(x, y); }
};

struct Angle {
  using Wide = double;
  template <class D, class V>
  static HWY_INLINE auto holds(D d, V up, V across) {
    return hn::And(hn::IsFinite(up), is_above(d, hn::Abs(across), 0));
  }
  template <class D, class V>
  static HWY_INLINE V of(D d, V up, V across) {
    const V acute = hn::Atan(d, hn::Abs(hn::Div(up, across)));
    const V obtuse = hn::Sub(hn::Set(d, std::numbers::pi), acute);
    return hn::CopySign(hn::IfThenElse(hn::Lt(across, hn::Zero(d)), obtuse, acute), up);
  }
  static float plain(float up, float across) { return std::atan2(up, across); }
};

/// In double, a float's remainder is exact if the quotient is small.
template <bool kIsFloored>
struct Remainder {
  using Wide = double;
  template <class D, class V>
  static HWY_INLINE auto holds(D d, V x, V y) {
    return hn::And(hn::IsFinite(y), hn::Lt(hn::Abs(x), hn::Mul(hn::Abs(y), hn::Set(d, 0x1p26))));
  }
  template <class D, class V>
  static HWY_INLINE V of(D d, V x, V y) {
    const V rest = hn::CopySign(hn::Sub(x, hn::Mul(hn::Trunc(hn::Div(x, y)), y)), x);
    return kIsFloored ? hn::IfThenElse(hn::Lt(hn::Mul(rest, y), hn::Zero(d)), hn::Add(rest, y), rest) : rest;
  }
  static float plain(float x, float y) {
    const float rest = std::fmod(x, y);
    return kIsFloored && functors::was_rounded_up(rest, y) ? rest + y : rest;
  }
};

struct InverseErf {
  using Wide = double;
  template <class D, class V>
  static HWY_INLINE auto holds(D d, V x, V /*y*/) {
    return hn::Lt(hn::Abs(x), hn::Set(d, 1));
  }
  template <class D, class V>
  static HWY_INLINE V of(D d, V x, V /*y*/) {
    // A least-squares fit to `erfinv(x) / x`, in terms of `sqrt(-log(1 - x^2)) / 2 - 1`. The highest power comes first.
    constexpr std::array kFit{-0.02336575263,   -0.002844718841, 0.13479072545,  0.0099050992397, -0.35348140865,
                              -0.0022030625347, 0.5703807327,    -0.05207156681, -0.65460089589,  0.1565679528,
                              0.58733033382,    -0.28071407104,  -0.42259227134, 0.3879227304,    0.2144870303,
                              -0.5666220455,    0.45127775326,   1.8268381028,   1.8587790814};
    const V one = hn::Set(d, 1);
    const V t = hn::MulSub(hn::Sqrt(hn::Abs(hn::Log(d, hn::NegMulAdd(x, x, one)))), hn::Set(d, 0.5), one);
    V fit = hn::Zero(d);
#pragma GCC unroll 19
    for (const double coefficient : kFit) fit = hn::MulAdd(fit, t, hn::Set(d, coefficient));
    return hn::Mul(fit, x);
  }
  static float plain(float x, float /*y*/) { return std::fabs(x) == 1 ? x * INFINITY : NAN; }
};

template <class Function, class T>
void map(T* out, const T* x, const T* y, bool y_repeats, int64_t count) {
  using Wide = typename Function::Wide;
  const hn::ScalableTag<Wide> d;
  const hn::Rebind<T, decltype(d)> narrow;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  const T number = y_repeats ? *y : 0;
  std::array<T, kLanes> results, last_x{}, last_y{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t lanes = std::min(kLanes, count - i);
    const T* firsts = x + i;
    const T* seconds = y_repeats ? nullptr : y + i;
    if (lanes < kLanes) {
      firsts = std::copy_n(firsts, lanes, last_x.data()) - lanes;
      if (!y_repeats) seconds = std::copy_n(seconds, lanes, last_y.data()) - lanes;
    }
    const auto first = hn::LoadU(narrow, firsts);
    const auto second = y_repeats ? hn::Set(narrow, number) : hn::LoadU(narrow, seconds);
    hn::Vec<decltype(d)> a, b;
    if constexpr (std::is_same_v<T, Wide>) {
      a = first, b = second;
    } else {
      a = hn::PromoteTo(d, first), b = hn::PromoteTo(d, second);
    }
    const auto holds = Function::holds(d, a, b);
    const auto wide = Function::of(d, hn::IfThenElse(holds, a, hn::Set(d, 1)), hn::IfThenElseZero(holds, b));
    const bool is_whole = lanes == kLanes && hn::AllTrue(d, holds);
    T* to = is_whole ? out + i : results.data();
    if constexpr (std::is_same_v<T, Wide>) {
      hn::StoreU(wide, d, to);
    } else {
      hn::StoreU(hn::DemoteTo(narrow, wide), narrow, to);
    }
    if (is_whole) continue;
    std::array<uint8_t, 8> bits{};
    hn::StoreMaskBits(d, holds, bits.data());
#pragma GCC unroll 1
    for (int64_t j = 0; j < lanes; ++j) {
      const bool is_done = (bits[j / 8] >> j % 8 & 1) != 0;
      out[i + j] = is_done ? results[j] : Function::plain(firsts[j], y_repeats ? number : seconds[j]);
    }
  }
}

template <class T, size_t... kCurves>
void apply_to_each(BoundedCurve curve, T* out, const T* x, int64_t count, std::index_sequence<kCurves...> /*all*/) {
  constexpr std::array kLoops{map<Unary<static_cast<BoundedCurve>(kCurves), T>, T>...};
  if (count > 0) kLoops[static_cast<size_t>(curve)](out, x, x, true, count);
}

using UnaryCurves = std::make_index_sequence<static_cast<size_t>(pow)>;

void apply_to_floats(BoundedCurve curve, float* out, const float* x, int64_t count) {
  apply_to_each(curve, out, x, count, UnaryCurves());
}

void apply_to_doubles(BoundedCurve curve, double* out, const double* x, int64_t count) {
  apply_to_each(curve, out, x, count, UnaryCurves());
}

void apply_to_pairs(BoundedCurve curve, float* out, const float* x, const float* y, bool y_repeats, int64_t count) {
  // In the order of `BoundedCurve`.
  constexpr std::array kLoops{map<Power, float>, map<Angle, float>, map<Remainder<false>, float>,
                              map<Remainder<true>, float>};
  if (count > 0) kLoops[static_cast<size_t>(curve) - UnaryCurves::size()](out, x, y, y_repeats, count);
}

void apply_erfinv(float* out, const float* x, int64_t count) {
  if (count > 0) map<InverseErf>(out, x, x, true, count);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(apply_to_floats);
HWY_EXPORT(apply_to_doubles);
HWY_EXPORT(apply_to_pairs);
HWY_EXPORT(apply_erfinv);

void apply_erfinv(float* out, const float* x, int64_t count) { HWY_DYNAMIC_DISPATCH(apply_erfinv)(out, x, count); }

void apply_curve(BoundedCurve curve, float* out, const float* x, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_to_floats)(curve, out, x, count);
}

void apply_curve(BoundedCurve curve, double* out, const double* x, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_to_doubles)(curve, out, x, count);
}

void apply_curve(BoundedCurve curve, float* out, const float* x, const float* y, bool y_repeats, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_to_pairs)(curve, out, x, y, y_repeats, count);
}

}  // namespace primref::cpu
#endif
