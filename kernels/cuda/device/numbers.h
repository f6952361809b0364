// Element types and their arithmetic, as device code needs them.
#pragma once

#include <primref/core/dtype.h>
#include <primref/core/half.h>

#include <type_traits>

#include "thread.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace primref::cuda {

template <class Part>
struct ComplexOf {
  Part real;
  Part imag;
};

template <class T>
inline constexpr bool kHasParts = std::is_same_v<T, ComplexOf<float>> || std::is_same_v<T, ComplexOf<double>>;
template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
/// The type in which sums and products are carried.
template <class T>
using Carried = std::conditional_t<kIs16BitFloat<T>, float, T>;

template <class T>
PRIMREF_DEVICE Carried<T> widened(T value) {
#ifdef __CUDACC__
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(value.bits));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return __uint_as_float(uint32_t{value.bits} << 16);
  } else {
    return value;
  }
#else
  return static_cast<Carried<T>>(value);
#endif
}

template <class T>
PRIMREF_DEVICE T narrowed(Carried<T> value) {
#ifdef __CUDACC__
  if constexpr (kIs16BitFloat<T>) {
    T half;
    half.bits = std::is_same_v<T, Float16> ? __half_as_ushort(__float2half_rn(value))
                                           : __bfloat16_as_ushort(__float2bfloat16_rn(value));
    return half;
  } else {
    return value;
  }
#else
  return static_cast<T>(value);
#endif
}

/// Integers wrap around.
template <class T>
PRIMREF_DEVICE T plus(T a, T b) {
  if constexpr (kHasParts<T>) {
    return {a.real + b.real, a.imag + b.imag};
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class T>
PRIMREF_DEVICE T times(T a, T b) {
  if constexpr (kHasParts<T>) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else {
    return a * b;
  }
}

template <class T>
PRIMREF_DEVICE T negated(T a) {
  if constexpr (kHasParts<T>) {
    return {-a.real, -a.imag};
  } else if constexpr (std::is_integral_v<T>) {
    return times<T>(a, -1);
  } else {
    return -a;
  }
}

template <class T>
PRIMREF_DEVICE bool is_nan(T a) {
  return a != a;  // NOLINT(misc-redundant-expression)
}

/// NaN wins.
template <class T>
PRIMREF_DEVICE T larger(T a, T b) {
  return is_nan(a) || a > b ? a : b;
}

template <class T>
PRIMREF_DEVICE T smaller(T a, T b) {
  return is_nan(a) || a < b ? a : b;
}

/// Rounds down. The divisor must be positive.
PRIMREF_DEVICE int64_t floored_quotient(int64_t a, int64_t b) { return a >= 0 ? a / b : ~(~a / b); }

/// Calls `work` with a value of the type that holds `dtype`, which must be floating.
template <class Work>
void with_floating_type(DType dtype, Work work) {
  if (dtype == DType::float16) return work(Float16{});
  if (dtype == DType::bfloat16) return work(BFloat16{});
  if (dtype == DType::float32) return work(float{});
  work(double{});
}

/// The same for any dtype with arithmetic. A bool is a uint8_t.
template <class Work>
void with_arithmetic_type(DType dtype, Work work) {
  switch (dtype) {  // clang-format off
    case DType::boolean:
    case DType::uint8: return work(uint8_t{});
    case DType::int8: return work(int8_t{});
    case DType::int16: return work(int16_t{});
    case DType::int32: return work(int32_t{});
    case DType::int64: return work(int64_t{});
    case DType::complex64: return work(ComplexOf<float>{});
    case DType::complex128: return work(ComplexOf<double>{});
    default: return with_floating_type(dtype, work);
  }  // clang-format on
}

}  // namespace primref::cuda
