// The textbook facts about floating-point error from which bounds are derived.
#pragma once

#include <primref/core/scalar.h>

#include <bit>
#include <cmath>
#include <limits>

namespace primref::rounding {

/// The error of a value that was computed but cannot have been rounded. Unlike 0, it leaves the sign of a zero open.
inline constexpr double kComputed = std::numeric_limits<double>::denorm_min();
/// A sum of `kComputed` errors stays below this.
inline constexpr double kLeastError = std::numeric_limits<double>::min();
inline constexpr double kAnything = std::numeric_limits<double>::infinity();

struct Format {
  int digits;
  int least_exponent;
};

inline Format format_of(DType dtype) {
  switch (dtype) {
    case DType::float64:
    case DType::complex128:
      return {53, -1022};
    case DType::float32:
    case DType::complex64:
      return {24, -126};
    case DType::float16:
    case DType::complex32:
      return {11, -14};
    case DType::bfloat16:
      return {8, -126};
    default:
      return {3, -6};
  }
}

/// For an exponent of a normal double. It is much quicker than `ldexp`.
inline double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

inline double least_normal(DType dtype) { return power_of_two(format_of(dtype).least_exponent); }

inline bool is_finite(Complex value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

/// `std::abs`, but quick for a real number.
inline double modulus(Complex value) { return value.imag() == 0 ? std::abs(value.real()) : std::abs(value); }

/// The absolute value; 0 for an infinity or a NaN, which no rounding changes.
inline double magnitude(Complex value) { return is_finite(value) ? modulus(value) : 0; }

/// At least the spacing of `dtype`'s values around `size`, and at most twice that.
inline double ulp(double size, DType dtype) {
  return std::max(size, least_normal(dtype)) * power_of_two(1 - format_of(dtype).digits);
}

/// How far two results can lie apart at worst after `steps` roundings each, of values no larger than `size`.
inline double after_steps(int64_t steps, double size, DType dtype) {
  if (steps == 0) return 0;
  const auto count = static_cast<double>(steps);
  const double share = ulp(count, dtype);
  if (size * (1 + share) > largest_finite(dtype)) return kAnything;
  // Errors are rounded too.
  const double growth = share < 1 ? 1 + share / 2 : std::exp(share / 2);
  return (is_complex(dtype) ? 4 : 1) * count * growth * ulp(size, dtype);
}

/// The largest power of two of which the value is a multiple.
inline double quantum(Complex value) {
  const auto of_part = [](double part) {
    if (part == 0 || !std::isfinite(part)) return kAnything;
    int exponent = 0;
    const auto significand = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(part), &exponent), 53));
    return std::ldexp(1.0, exponent - 53 + std::countr_zero(significand));
  };
  return std::min(of_part(value.real()), of_part(value.imag()));
}

/// Whether multiples of `quantum` whose absolute values add up to `size` have exact partial sums in every order.
inline bool sums_exactly(double size, double quantum, DType dtype) {
  const auto [digits, least_exponent] = format_of(dtype);
  return size <= std::ldexp(quantum, digits) && size <= largest_finite(dtype) &&
         quantum >= std::ldexp(1.0, least_exponent);
}

}  // namespace primref::rounding
