// Reads and writes single elements of any dtype, as one of four wide types: bool, int64_t, double and Complex.
#pragma once

#include <primref/core/half.h>
#include <primref/core/scalar.h>

#include <cstddef>

namespace primref {

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, Complex>;
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// PyTorch's conversion between element types. A float beyond an integer type's range, which C++ leaves undefined,
/// gives what x86 gives.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return convert<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::is_same_v<To, int32_t> && !(std::fabs(value) < 0x1p31)) return static_cast<To>(INT32_MIN);
    return static_cast<To>(std::fabs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class Wide>
Wide load(const std::byte* element, DType dtype);
template <class Wide>
void store(std::byte* element, DType dtype, Wide value);

Scalar load_scalar(const std::byte* element, DType dtype);
void store_scalar(std::byte* element, DType dtype, const Scalar& value);

/// Calls `work` with a value of the wide type that holds every element of `dtype`. Bools count as integers.
template <class Work>
decltype(auto) with_wide_type(DType dtype, Work&& work) {
  if (is_exact(dtype)) return work(int64_t{});
  if (is_floating(dtype)) return work(double{});
  return work(Complex{});
}

}  // namespace primref
