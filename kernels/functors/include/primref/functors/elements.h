// A type for the elements of each dtype, and the conversions between them.
#pragma once

#include "platform.h"

namespace primref::functors {

// clang-format off
struct Float16 { uint16_t bits; };
struct BFloat16 { uint16_t bits; };
struct Float8E4M3FN { uint8_t bits; };
struct Float8E5M2 { uint8_t bits; };
struct Float8E4M3FNUZ { uint8_t bits; };
struct Float8E5M2FNUZ { uint8_t bits; };
struct Float8E8M0FNU { uint8_t bits; };
// clang-format on

template <class Part>
struct ComplexOf {
  Part real;
  Part imag;
};

template <class T>
inline constexpr bool kHasParts = false;
template <class Part>
inline constexpr bool kHasParts<ComplexOf<Part>> = true;

/// Integers and bool.
template <class T>
inline constexpr bool kIsExact =
    kIsAmong<T, bool, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>;

/// The floats that are only stored: arithmetic widens them to float.
template <class T>
inline constexpr bool kIsNarrowFloat =
    kIsAmong<T, Float16, BFloat16, Float8E4M3FN, Float8E5M2, Float8E4M3FNUZ, Float8E5M2FNUZ, Float8E8M0FNU>;

/// The type in which arithmetic on a T is carried.
template <class T>
using Carried = Chosen<kIsNarrowFloat<T>, float, T>;

/// The magnitudes of a binary format with subnormals, whose exponent is taken to have no upper end.
template <int kFractionBits, int kBias>
struct Magnitudes {
  static constexpr int kDroppedBits = 23 - kFractionBits;
  static constexpr uint32_t kRebias = uint32_t{127 - kBias} << 23;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23);
  /// A power of 2 beside which floats are as far apart as the format's subnormals.
  static constexpr uint32_t kAnchor = kLeastNormal + (uint32_t{kDroppedBits} << 23);

  static PRIMREF_FUNCTOR float value(uint32_t code) {
    return code >> kFractionBits == 0 ? float_of(kAnchor + code) - float_of(kAnchor)
                                      : float_of((code << kDroppedBits) + kRebias);
  }

  /// Ties go to the even code.
  static PRIMREF_FUNCTOR uint32_t nearest_code(float value) {
    const uint32_t magnitude = bits_of(value) & 0x7fffffff;
    if (magnitude < kLeastNormal) return bits_of(float_of(magnitude) + float_of(kAnchor)) - kAnchor;
    const uint32_t is_odd = magnitude >> kDroppedBits & 1;
    return (magnitude - kRebias + (1U << (kDroppedBits - 1)) - 1 + is_odd) >> kDroppedBits;
  }
};

template <class T>
inline constexpr bool kHasOneZero = kIsAmong<T, Float8E4M3FNUZ, Float8E5M2FNUZ>;

template <class T>
using Float8Magnitudes = Chosen<kIsAmong<T, Float8E4M3FN, Float8E4M3FNUZ>, Magnitudes<3, kHasOneZero<T> ? 8 : 7>,
                                Magnitudes<2, kHasOneZero<T> ? 16 : 15>>;

PRIMREF_FUNCTOR float with_sign(float magnitude, uint32_t sign) { return float_of(bits_of(magnitude) | sign << 31); }

#ifdef __CUDACC__
PRIMREF_FUNCTOR float float16_value(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

PRIMREF_FUNCTOR uint16_t float16_bits(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

PRIMREF_FUNCTOR uint16_t bfloat16_bits(float value) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
PRIMREF_FUNCTOR float float16_value(uint16_t bits) {
  const uint32_t code = bits & 0x7fffU;
  const float special = code == 0x7c00 ? infinity() : not_a_number();
  return with_sign(code < 0x7c00 ? Magnitudes<10, 15>::value(code) : special, bits >> 15);
}

PRIMREF_FUNCTOR uint16_t float16_bits(float value) {
  const uint32_t code = Magnitudes<10, 15>::nearest_code(value);
  return (is_nan(value) ? 0x7e00 : code < 0x7c00 ? code : 0x7c00) | bits_of(value) >> 31 << 15;
}

PRIMREF_FUNCTOR uint16_t bfloat16_bits(float value) {
  return is_nan(value) ? 0x7fc0 : Magnitudes<7, 127>::nearest_code(value) | bits_of(value) >> 31 << 15;
}
#endif

template <class T>
PRIMREF_FUNCTOR float float8_value(uint32_t bits) {
  const uint32_t code = bits & 0x7f;
  if (kIsSame<T, Float8E5M2> && code == 0x7c) return with_sign(infinity(), bits >> 7);
  if (kHasOneZero<T> ? bits == 0x80 : code >= (kIsSame<T, Float8E5M2> ? 0x7d : 0x7f)) return not_a_number();
  return with_sign(Float8Magnitudes<T>::value(code), bits >> 7);
}

/// Beyond the largest value, e4m3fn saturates, e5m2 gives an infinity, and the formats with one zero give NaN.
template <class T>
PRIMREF_FUNCTOR uint8_t float8_bits(float value) {
  const uint32_t code = Float8Magnitudes<T>::nearest_code(value);
  const uint32_t sign = bits_of(value) >> 31 << 7;
  if constexpr (kHasOneZero<T>) {
    return code > 0x7f ? 0x80 : code == 0 ? 0 : code | sign;
  } else {
    constexpr uint32_t kLast = kIsSame<T, Float8E5M2> ? 0x7c : 0x7e;
    return (is_nan(value) ? 0x7f : code < kLast ? code : kLast) | sign;
  }
}

/// The bits of 2^-127, the least value of e8m0fnu, as a float.
inline constexpr uint32_t kLeastPower = 0x400000;

template <class T>
PRIMREF_FUNCTOR Carried<T> widened(T x) {
  if constexpr (kIsSame<T, Float16>) {
    return float16_value(x.bits);
  } else if constexpr (kIsSame<T, BFloat16>) {
    return float_of(uint32_t{x.bits} << 16);
  } else if constexpr (kIsSame<T, Float8E8M0FNU>) {
    return x.bits == 0xff ? not_a_number() : float_of(x.bits == 0 ? kLeastPower : uint32_t{x.bits} << 23);
  } else if constexpr (kIsNarrowFloat<T>) {
    return float8_value<T>(x.bits);
  } else {
    return x;
  }
}

template <class T>
PRIMREF_FUNCTOR T narrowed(Carried<T> x) {
  if constexpr (kIsSame<T, Float16>) {
    return {float16_bits(x)};
  } else if constexpr (kIsSame<T, BFloat16>) {
    return {bfloat16_bits(x)};
  } else if constexpr (kIsSame<T, Float8E8M0FNU>) {
    // The sign is dropped, and a half rounds up.
    const uint32_t magnitude = bits_of(x) & 0x7fffffff;
    const uint32_t exponent = magnitude <= kLeastPower ? 0 : (magnitude + (1U << 22)) >> 23;
    return {static_cast<uint8_t>(exponent < 0xff ? exponent : 0xff)};
  } else if constexpr (kIsNarrowFloat<T>) {
    return {float8_bits<T>(x)};
  } else {
    return x;
  }
}

/// PyTorch's conversion. A float beyond an integer type's range gives what x86 gives.
template <class To, class From>
PRIMREF_FUNCTOR To convert(From x) {
  if constexpr (kIsSame<To, From>) {
    return x;
  } else if constexpr (kHasParts<From> && kHasParts<To>) {
    return {convert<decltype(To::real)>(x.real), convert<decltype(To::real)>(x.imag)};
  } else if constexpr (kHasParts<From> && kIsSame<To, bool>) {
    return convert<bool>(x.real) || convert<bool>(x.imag);
  } else if constexpr (kHasParts<From>) {
    return convert<To>(x.real);
  } else if constexpr (kHasParts<To>) {
    return {convert<decltype(To::real)>(x), {}};
  } else if constexpr (kIsNarrowFloat<From>) {
    return convert<To>(widened(x));
  } else if constexpr (kIsNarrowFloat<To>) {
    return narrowed<To>(static_cast<float>(x));
  } else if constexpr (kIsExact<To> && !kIsExact<From> && !kIsSame<To, bool>) {
    using Signed = Chosen<kIsSame<To, int32_t>, int32_t, int64_t>;
    constexpr From kLimit = kIsSame<To, int32_t> ? 0x1p31F : 0x1p63F;
    return static_cast<To>(static_cast<Signed>(libm::fabs(x) < kLimit ? x : -kLimit));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace primref::functors
