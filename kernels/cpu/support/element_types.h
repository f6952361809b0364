// From dtypes to C++ types, and arithmetic on single elements.
#pragma once

#include <primref/core/dtype.h>
#include <primref/core/element.h>
#include <primref/functors/functors.h>

#include <array>

namespace primref::cpu {

/// An element that is only moved.
template <size_t kSize>
using Bytes = std::array<std::byte, kSize>;

/// Calls `work` with the `Bytes` of an element size.
template <class Work>
decltype(auto) with_size_of(int64_t size, Work&& work) {
  if (size == 1) return work(Bytes<1>());
  if (size == 2) return work(Bytes<2>());
  if (size == 4) return work(Bytes<4>());
  if (size == 8) return work(Bytes<8>());
  return work(Bytes<16>());
}

inline bool is_real(DType dtype) { return dtype <= DType::float64; }

/// Calls `work` with an element of a real dtype. A bool is a byte that holds 0 or 1.
template <class Work>
decltype(auto) with_real_type(DType dtype, Work&& work) {
  if (dtype == DType::boolean || dtype == DType::uint8) return work(uint8_t{});
  if (dtype == DType::int8) return work(int8_t{});
  if (dtype == DType::int16) return work(int16_t{});
  if (dtype == DType::int32) return work(int32_t{});
  if (dtype == DType::int64) return work(int64_t{});
  if (dtype == DType::float16) return work(Float16{});
  if (dtype == DType::bfloat16) return work(BFloat16{});
  if (dtype == DType::float32) return work(float{});
  return work(double{});
}

using Complex64 = functors::ComplexOf<float>;
using Complex128 = functors::ComplexOf<double>;

template <class T>
concept Real = std::is_arithmetic_v<T>;
template <class T>
concept Inexact = !std::is_integral_v<T>;

template <class T>
using Widened = std::conditional_t<kIsHalf<T>, float, T>;

inline constexpr auto kPlus = []<class T>(T a, T b) { return functors::plus(a, b); };
inline constexpr auto kTimes = []<class T>(T a, T b) { return functors::mul(a, b); };
inline constexpr auto kLarger = []<class T>(T a, T b) {
  return functors::wins_maximum(static_cast<Widened<T>>(a), static_cast<Widened<T>>(b)) ? a : b;
};
inline constexpr auto kSmaller = []<class T>(T a, T b) {
  return functors::wins_minimum(static_cast<Widened<T>>(a), static_cast<Widened<T>>(b)) ? a : b;
};

}  // namespace primref::cpu
