// Elements whose dtype is known only at run time, read and written as int64_t, double or ComplexOf<double>.
#pragma once

#include "numbers.h"

namespace primref::cuda {

/// PyTorch's conversion. A float beyond an integer type's range gives what x86 gives, as on the other backends.
template <class To, class From>
PRIMREF_DEVICE To converted(From value) {
  if constexpr (kHasParts<From> && kHasParts<To>) {
    return {static_cast<decltype(To::real)>(value.real), static_cast<decltype(To::real)>(value.imag)};
  } else if constexpr (kHasParts<From>) {
    return std::is_same_v<To, bool> && value.imag != 0 ? converted<To>(1) : converted<To>(value.real);
  } else if constexpr (kIs16BitFloat<From>) {
    return converted<To>(widened(value));
  } else if constexpr (kHasParts<To>) {
    return {static_cast<decltype(To::real)>(value), 0};
  } else if constexpr (kIs16BitFloat<To>) {
    return narrowed<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    constexpr double kLimit = std::is_same_v<To, int32_t> ? 0x1p31 : 0x1p63;
    return static_cast<To>(static_cast<int64_t>(fabs(value) < kLimit ? value : -kLimit));
  } else {
    return static_cast<To>(value);
  }
}

/// The float8 dtypes are only moved.
inline bool is_convertible(DType dtype) { return dtype <= DType::uint64; }

/// Calls `work` with a typed pointer to the element. A bool is a uint8_t.
template <class Work>
PRIMREF_DEVICE auto with_element(void* element, DType dtype, Work work) {
  switch (dtype) {  // clang-format off
    case DType::int8: return work(static_cast<int8_t*>(element));
    case DType::int16: return work(static_cast<int16_t*>(element));
    case DType::int32: return work(static_cast<int32_t*>(element));
    case DType::int64: return work(static_cast<int64_t*>(element));
    case DType::float16: return work(static_cast<Float16*>(element));
    case DType::bfloat16: return work(static_cast<BFloat16*>(element));
    case DType::float32: return work(static_cast<float*>(element));
    case DType::float64: return work(static_cast<double*>(element));
    case DType::complex64: return work(static_cast<ComplexOf<float>*>(element));
    case DType::complex128: return work(static_cast<ComplexOf<double>*>(element));
    case DType::uint16: return work(static_cast<uint16_t*>(element));
    case DType::uint32: return work(static_cast<uint32_t*>(element));
    case DType::uint64: return work(static_cast<uint64_t*>(element));
    default: return work(static_cast<uint8_t*>(element));
  }  // clang-format on
}

template <class Wide>
PRIMREF_DEVICE Wide read_element(void* element, DType dtype) {
  if (dtype == DType::boolean) return converted<Wide>(*static_cast<uint8_t*>(element) != 0);
  return with_element(element, dtype, [](auto* typed) { return converted<Wide>(*typed); });
}

template <class Wide>
PRIMREF_DEVICE void write_element(void* element, DType dtype, Wide value) {
  if (dtype == DType::boolean) {
    *static_cast<uint8_t*>(element) = converted<bool>(value) ? 1 : 0;
  } else {
    with_element(element, dtype, [&]<class T>(T* typed) { *typed = converted<T>(value); });
  }
}

}  // namespace primref::cuda
