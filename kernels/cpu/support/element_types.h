// From dtypes to C++ types, and arithmetic on single elements.
#pragma once

#include <primref/core/dtype.h>
#include <primref/core/element.h>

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

template <class T>
using Widened = std::conditional_t<kIsHalf<T>, float, T>;

/// In this type, integer arithmetic wraps around and is never undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>, T>;

inline constexpr auto kPlus = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)); };
inline constexpr auto kMinus = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b)); };
inline constexpr auto kTimes = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b)); };

// A NaN wins. Both tests are always made, which leaves no branch to predict.
inline constexpr auto kLarger = []<class T>(T a, T b) {
  const auto x = static_cast<Widened<T>>(a);
  return (int{x > static_cast<Widened<T>>(b)} | int{std::isnan(x)}) ? a : b;
};
inline constexpr auto kSmaller = []<class T>(T a, T b) {
  const auto x = static_cast<Widened<T>>(a);
  return (int{x < static_cast<Widened<T>>(b)} | int{std::isnan(x)}) ? a : b;
};

}  // namespace primref::cpu
