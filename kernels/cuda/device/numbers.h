// From dtypes to the functors' element types.
#pragma once

#include <primref/core/dtype.h>
#include <primref/functors/functors.h>

#include <type_traits>

#include "thread.h"

namespace primref::cuda {

using functors::BFloat16;
using functors::Carried;
using functors::ComplexOf;
using functors::Float16;
using functors::is_nan;
using functors::kHasParts;
using functors::narrowed;
using functors::plus;
using functors::widened;

/// Some element types, among which a dtype chooses at run time.
template <class... Ts>
struct Types {
  template <class T>
  static constexpr size_t position_of() {
    size_t position = 0;
    static_cast<void>(((std::is_same_v<T, Ts> || (++position, false)) || ...));
    return position;
  }

  static constexpr bool has(DType dtype);
  /// Calls `work` with a value of the type that holds `dtype`.
  template <class Work>
  static constexpr void with(DType dtype, Work work);
};

/// In the order of the dtypes.
using EveryType =
    Types<bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16, float, double, ComplexOf<float>,
          ComplexOf<double>, uint16_t, uint32_t, uint64_t, functors::Float8E4M3FN, functors::Float8E5M2,
          functors::Float8E4M3FNUZ, functors::Float8E5M2FNUZ, functors::Float8E8M0FNU, ComplexOf<Float16>>;

template <class T>
inline constexpr auto kDTypeOf = static_cast<DType>(EveryType::position_of<T>());
static_assert(kDTypeOf<ComplexOf<Float16>> == DType::complex32);

template <class... Ts>
constexpr bool Types<Ts...>::has(DType dtype) {
  return ((dtype == kDTypeOf<Ts>) || ...);
}

template <class... Ts>
template <class Work>
constexpr void Types<Ts...>::with(DType dtype, Work work) {
  static_cast<void>(((dtype == kDTypeOf<Ts> && (work(Ts{}), true)) || ...));
}

using ExactTypes = Types<bool, uint8_t, int8_t, int16_t, int32_t, int64_t>;
using FloatingTypes = Types<Float16, BFloat16, float, double>;
using ComplexTypes = Types<ComplexOf<float>, ComplexOf<double>>;

/// The type in which a T lies in memory. Any byte but 0 is a true bool.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// Calls `work` with a value of the type that stores a dtype with arithmetic.
template <class Work>
void with_arithmetic_type(DType dtype, Work work) {
  ExactTypes::with(dtype, [&]<class T>(T) { work(Stored<T>{}); });
  FloatingTypes::with(dtype, work);
  ComplexTypes::with(dtype, work);
}

/// Calls `work` with a value of a type that moves elements of `dtype`. A complex one is aligned only as its parts are.
template <class Work>
void with_element_word(DType dtype, Work work) {
  if (dtype == DType::complex32) return work(ComplexOf<Float16>{});
  if (is_complex(dtype)) return ComplexTypes::with(dtype, work);
  with_word(size_of(dtype), [&]<class Word>(Word word) {
    if constexpr (std::is_integral_v<Word>) work(word);
  });
}

}  // namespace primref::cuda
