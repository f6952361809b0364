// What the functors need of a compiler. NVRTC has no standard headers, and on the host <cmath> takes longer to parse
// than a generated kernel takes to compile.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;
#else
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)
#endif

#ifdef __CUDACC__
#define PRIMREF_FUNCTOR __device__ __forceinline__
/// For a long function, of which a kernel should hold one copy however often it calls it.
#define PRIMREF_LONG_FUNCTOR inline __device__ __noinline__
#define PRIMREF_LIBM(name) ::name
#else
#define PRIMREF_FUNCTOR inline __attribute__((always_inline))
#define PRIMREF_LONG_FUNCTOR inline
#define PRIMREF_LIBM(name) __builtin_##name
#endif

namespace primref::functors {

template <class A, class B>
inline constexpr bool kIsSame = false;
template <class A>
inline constexpr bool kIsSame<A, A> = true;

template <class T, class... Choices>
inline constexpr bool kIsAmong = (kIsSame<T, Choices> || ...);

template <bool kCondition, class IfTrue, class IfFalse>
struct Choice {
  using Type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Choice<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};
template <bool kCondition, class IfTrue, class IfFalse>
using Chosen = typename Choice<kCondition, IfTrue, IfFalse>::Type;

#ifdef __CUDACC__
PRIMREF_FUNCTOR uint32_t bits_of(float value) { return __float_as_uint(value); }
PRIMREF_FUNCTOR float float_of(uint32_t bits) { return __uint_as_float(bits); }
#else
PRIMREF_FUNCTOR uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
PRIMREF_FUNCTOR float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
#endif

/// The C library's functions, overloaded for float and double.
namespace libm {

#define PRIMREF_UNARY(name)                                                \
  PRIMREF_FUNCTOR float name(float x) { return PRIMREF_LIBM(name##f)(x); } \
  PRIMREF_FUNCTOR double name(double x) { return PRIMREF_LIBM(name)(x); }
#define PRIMREF_BINARY(name)                                                           \
  PRIMREF_FUNCTOR float name(float x, float y) { return PRIMREF_LIBM(name##f)(x, y); } \
  PRIMREF_FUNCTOR double name(double x, double y) { return PRIMREF_LIBM(name)(x, y); }

PRIMREF_UNARY(cos)
PRIMREF_UNARY(cosh)
PRIMREF_UNARY(erf)
PRIMREF_UNARY(exp)
PRIMREF_UNARY(expm1)
PRIMREF_UNARY(fabs)
PRIMREF_UNARY(floor)
PRIMREF_UNARY(log)
PRIMREF_UNARY(log1p)
PRIMREF_UNARY(round)
PRIMREF_UNARY(sin)
PRIMREF_UNARY(sinh)
PRIMREF_UNARY(sqrt)
PRIMREF_UNARY(tanh)
PRIMREF_UNARY(trunc)
PRIMREF_BINARY(atan2)
PRIMREF_BINARY(copysign)
PRIMREF_BINARY(fmod)
PRIMREF_BINARY(hypot)
PRIMREF_BINARY(pow)

#undef PRIMREF_UNARY
#undef PRIMREF_BINARY

}  // namespace libm

PRIMREF_FUNCTOR float infinity() { return float_of(0x7f800000); }
PRIMREF_FUNCTOR float not_a_number() { return float_of(0x7fc00000); }

template <class T>
PRIMREF_FUNCTOR bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}
PRIMREF_FUNCTOR bool is_infinite(double x) { return libm::fabs(x) == infinity(); }
PRIMREF_FUNCTOR bool is_finite(double x) { return libm::fabs(x) < infinity(); }

}  // namespace primref::functors
