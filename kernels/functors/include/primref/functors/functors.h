// What each elementwise prim does to one element, for the tuned backends. The same text is compiled for the host, by
// nvcc and by NVRTC, and shares nothing with the reference.
//
//   BFloat16 y = mul(x, convert<BFloat16>(0.5));
//
// The operands of a functor have one type. Halves are widened to float and rounded once, and integers wrap around.
#pragma once

#include "complex.h"
#include "elements.h"

namespace primref::functors {

/// The type in which a sum or a product of Ts is never undefined.
template <class T>
using Wrapping = Chosen<kIsExact<T>, Chosen<sizeof(T) <= 4, uint32_t, uint64_t>, Carried<T>>;

template <class T>
PRIMREF_FUNCTOR Wrapping<T> wrapping(T x) {
  return static_cast<Wrapping<T>>(widened(x));
}

template <class T>
PRIMREF_FUNCTOR T unwrapped(Wrapping<T> x) {
  return narrowed<T>(static_cast<Carried<T>>(x));
}

/// One step of a sum. It differs from `add` on complex numbers with an infinite part.
template <class T>
PRIMREF_FUNCTOR T plus(T a, T b) {
  if constexpr (kHasParts<T>) {
    return {plus(a.real, b.real), plus(a.imag, b.imag)};
  } else {
    return unwrapped<T>(wrapping(a) + wrapping(b));
  }
}

template <class T>
PRIMREF_FUNCTOR T mul(T a, T b) {
  if constexpr (kHasParts<T>) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  } else if constexpr (kIsSame<T, bool>) {
    return a && b;
  } else {
    return unwrapped<T>(wrapping(a) * wrapping(b));
  }
}

/// PyTorch multiplies by `alpha` even when it is 1, which turns the other part of a complex infinity into NaN.
template <class T>
PRIMREF_FUNCTOR T add(T a, T b) {
  if constexpr (kHasParts<T>) {
    return plus(a, mul(b, T{1, 0}));
  } else {
    return plus(a, b);
  }
}

template <class T>
PRIMREF_FUNCTOR T sub(T a, T b) {
  if constexpr (kHasParts<T>) {
    return plus(a, mul(b, T{-1, 0}));
  } else {
    return unwrapped<T>(wrapping(a) - wrapping(b));
  }
}

template <class T>
PRIMREF_FUNCTOR T neg(T x) {
  if constexpr (kHasParts<T>) {
    return {-x.real, -x.imag};
  } else {
    return unwrapped<T>(-wrapping(x));
  }
}

/// Complex numbers are divided by Smith's method, as in PyTorch.
template <class T>
PRIMREF_FUNCTOR T div(T a, T b) {
  if constexpr (kHasParts<T>) {
    if (b.real == 0 && b.imag == 0) return {a.real / libm::fabs(b.real), a.imag / libm::fabs(b.real)};
    if (libm::fabs(b.real) >= libm::fabs(b.imag)) {
      const auto ratio = b.imag / b.real;
      const auto divisor = b.real + b.imag * ratio;
      return {(a.real + a.imag * ratio) / divisor, (a.imag - a.real * ratio) / divisor};
    }
    const auto ratio = b.real / b.imag;
    const auto divisor = b.real * ratio + b.imag;
    return {(a.real * ratio + a.imag) / divisor, (a.imag * ratio - a.real) / divisor};
  } else {
    return narrowed<T>(widened(a) / widened(b));
  }
}

template <class T>
PRIMREF_FUNCTOR bool is_negative(T x) {
  if constexpr (kIsAmong<T, bool, uint8_t, uint16_t, uint32_t, uint64_t>) {
    return false;
  } else {
    return x < 0;
  }
}

/// An integer divisor of 0 gives 0, here and in `div_floor` and `remainder`. Refusing it is the caller's job.
template <class T>
PRIMREF_FUNCTOR T div_trunc(T a, T b) {
  if constexpr (kIsExact<T>) {
    // The least integer over -1 would trap.
    return b == 0 ? T{} : is_negative(b) && b == static_cast<T>(-1) ? neg(a) : static_cast<T>(a / b);
  } else {
    return narrowed<T>(libm::trunc(widened(div(a, b))));
  }
}

/// The remainder that has the sign of `a`.
template <class T>
PRIMREF_FUNCTOR Carried<T> truncated_remainder(T a, T b) {
  if constexpr (kIsExact<T>) {
    return b == 0 ? T{} : sub(a, mul(div_trunc(a, b), b));
  } else {
    return libm::fmod(widened(a), widened(b));
  }
}

/// Whether the truncated quotient that leaves `rest` lies above the true one.
template <class T>
PRIMREF_FUNCTOR bool was_rounded_up(T rest, T divisor) {
  return rest != 0 && is_negative(rest) != is_negative(divisor);
}

template <class T>
PRIMREF_FUNCTOR T remainder(T a, T b) {
  const Carried<T> rest = truncated_remainder(a, b);
  return narrowed<T>(was_rounded_up(rest, widened(b)) ? plus(rest, widened(b)) : rest);
}

template <class T>
PRIMREF_FUNCTOR T div_floor(T a, T b) {
  const Carried<T> rest = truncated_remainder(a, b);
  const auto excess = static_cast<Carried<T>>(was_rounded_up(rest, widened(b)));
  if constexpr (kIsExact<T>) {
    return sub(div_trunc(a, b), excess);
  } else {
    // `a / b` itself may round up to an integer that the true quotient stays below.
    const Carried<T> plain = widened(a) / widened(b);
    const Carried<T> whole = widened(b) == 0 ? plain : libm::round((widened(a) - rest) / widened(b)) - excess;
    return narrowed<T>(whole == 0 ? libm::copysign(whole, plain) : whole);
  }
}

template <class T>
PRIMREF_FUNCTOR T pow(T base, T exponent) {
  if constexpr (kHasParts<T>) {
    return convert<T>(complex::pow(convert<complex::Number>(base), convert<complex::Number>(exponent)));
  } else if constexpr (kIsExact<T>) {
    // Only 1 and -1 have integer reciprocals, which are themselves.
    if (is_negative(exponent) && base != 1 && base != static_cast<T>(-1)) return T{};
    T power = 1;
    for (Wrapping<T> bits = wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
      if ((bits & 1) != 0) power = mul(power, base);
    }
    return power;
  } else {
    return narrowed<T>(libm::pow(widened(base), widened(exponent)));
  }
}

template <class T>
PRIMREF_FUNCTOR bool eq(T a, T b) {
  if constexpr (kHasParts<T>) {
    return eq(a.real, b.real) && eq(a.imag, b.imag);
  } else {
    return widened(a) == widened(b);
  }
}

// clang-format off
template <class T> PRIMREF_FUNCTOR bool ne(T a, T b) { return !eq(a, b); }
template <class T> PRIMREF_FUNCTOR bool lt(T a, T b) { return widened(a) < widened(b); }
template <class T> PRIMREF_FUNCTOR bool le(T a, T b) { return widened(a) <= widened(b); }
template <class T> PRIMREF_FUNCTOR bool gt(T a, T b) { return widened(a) > widened(b); }
template <class T> PRIMREF_FUNCTOR bool ge(T a, T b) { return widened(a) >= widened(b); }

// A NaN wins. Both tests are always made, which leaves no branch to predict.
template <class T> PRIMREF_FUNCTOR bool wins_maximum(T a, T b) { return int{gt(a, b)} | int{is_nan(widened(a))}; }
template <class T> PRIMREF_FUNCTOR bool wins_minimum(T a, T b) { return int{lt(a, b)} | int{is_nan(widened(a))}; }
template <class T> PRIMREF_FUNCTOR T maximum(T a, T b) { return wins_maximum(a, b) ? a : b; }
template <class T> PRIMREF_FUNCTOR T minimum(T a, T b) { return wins_minimum(a, b) ? a : b; }

template <class T> PRIMREF_FUNCTOR T bitwise_and(T a, T b) { return static_cast<T>(a & b); }
template <class T> PRIMREF_FUNCTOR T bitwise_or(T a, T b) { return static_cast<T>(a | b); }
template <class T> PRIMREF_FUNCTOR T bitwise_xor(T a, T b) { return static_cast<T>(a ^ b); }
template <class T> PRIMREF_FUNCTOR T bitwise_not(T x) { return bitwise_xor(x, static_cast<T>(-1)); }

template <class T> PRIMREF_FUNCTOR T where(bool condition, T a, T b) { return condition ? a : b; }
template <class T> PRIMREF_FUNCTOR T erf(T x) { return narrowed<T>(libm::erf(widened(x))); }
template <class T> PRIMREF_FUNCTOR T atan2(T y, T x) { return narrowed<T>(libm::atan2(widened(y), widened(x))); }
// clang-format on

template <class T>
PRIMREF_FUNCTOR auto abs(T x) {
  if constexpr (kHasParts<T>) {
    return libm::hypot(x.real, x.imag);
  } else if constexpr (kIsExact<T>) {
    return is_negative(x) ? neg(x) : x;
  } else {
    return narrowed<T>(libm::fabs(widened(x)));
  }
}

template <class T>
PRIMREF_FUNCTOR T floor(T x) {
  if constexpr (kIsExact<T>) {
    return x;
  } else {
    return narrowed<T>(libm::floor(widened(x)));
  }
}

#define PRIMREF_REAL_OR_COMPLEX(name)                                \
  template <class T>                                                 \
  PRIMREF_FUNCTOR T name(T x) {                                      \
    if constexpr (kHasParts<T>) {                                    \
      return convert<T>(complex::name(convert<complex::Number>(x))); \
    } else {                                                         \
      return narrowed<T>(libm::name(widened(x)));                    \
    }                                                                \
  }

PRIMREF_REAL_OR_COMPLEX(exp)
PRIMREF_REAL_OR_COMPLEX(log)
PRIMREF_REAL_OR_COMPLEX(expm1)
PRIMREF_REAL_OR_COMPLEX(log1p)
PRIMREF_REAL_OR_COMPLEX(sqrt)
PRIMREF_REAL_OR_COMPLEX(sin)
PRIMREF_REAL_OR_COMPLEX(cos)
PRIMREF_REAL_OR_COMPLEX(tanh)

#undef PRIMREF_REAL_OR_COMPLEX

}  // namespace primref::functors
