// The functions of a complex number. Zeros, infinities and NaNs give what Annex G of the C standard says. They are all
// computed in double, where the parts of a complex64 neither overflow nor cancel.
#pragma once

#include "elements.h"

namespace primref::functors::complex {

using Number = ComplexOf<double>;

/// `factor * exp(x) * scale`, which is finite for some x whose `exp` is not.
PRIMREF_FUNCTOR double scaled_exp(double x, double factor, double scale) {
  const double root = libm::exp(x / 2);
  return factor * root * scale * root;
}

/// Above it `exp` overflows.
inline constexpr double kLargestExponent = 709;

PRIMREF_LONG_FUNCTOR Number exp(Number z) {
  const auto [x, y] = z;
  if (y == 0) return {libm::exp(x), y};
  if (is_infinite(x) && !is_finite(y)) return x < 0 ? Number{0, libm::copysign(0.0, y)} : Number{x, not_a_number()};
  const double cosine = libm::cos(y);
  const double sine = libm::sin(y);
  if (x > kLargestExponent) return {scaled_exp(x, cosine, 1), scaled_exp(x, sine, 1)};
  const double length = libm::exp(x);
  return {length * cosine, length * sine};
}

PRIMREF_LONG_FUNCTOR Number expm1(Number z) {
  const auto [x, y] = z;
  const double sine_of_half = libm::sin(y / 2);
  return {libm::expm1(x) * libm::cos(y) - 2 * sine_of_half * sine_of_half, libm::exp(x) * libm::sin(y)};
}

/// An even exponent such that `z * 2^exponent` has a length that is finite, and is not subnormal.
PRIMREF_FUNCTOR int safe_exponent(Number z) {
  const double size = libm::fabs(z.real) + libm::fabs(z.imag);
  return size > 0x1p1020 ? -4 : size < 0x1p-1000 ? 108 : 0;
}

PRIMREF_FUNCTOR double times_power_of_2(double x, int exponent) { return PRIMREF_LIBM(ldexp)(x, exponent); }

PRIMREF_FUNCTOR double scaled_length(Number z, int exponent) {
  return libm::hypot(times_power_of_2(z.real, exponent), times_power_of_2(z.imag, exponent));
}

PRIMREF_LONG_FUNCTOR Number log(Number z) {
  const auto [x, y] = z;
  const double angle = libm::atan2(y, x);
  const int exponent = safe_exponent(z);
  const double length = scaled_length(z, exponent);
  // Rounding a length near 1 would lose most of its logarithm.
  if (length > 0.7 && length < 1.5) {
    const auto [larger, smaller] = libm::fabs(x) < libm::fabs(y) ? Number{y, x} : z;
    return {libm::log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle};
  }
  return {libm::log(length) - exponent * 0.6931471805599453, angle};
}

PRIMREF_LONG_FUNCTOR Number log1p(Number z) {
  const auto [x, y] = z;
  if (is_nan(x) || is_nan(y)) return {not_a_number(), not_a_number()};
  if (x == 0 && y == 0) return z;
  if (x * x + y * y < 0.25) return {libm::log1p(2 * x + (x * x + y * y)) / 2, libm::atan2(y, x + 1)};
  return log({x + 1, y});
}

PRIMREF_LONG_FUNCTOR Number sqrt(Number z) {
  const auto [x, y] = z;
  if (is_infinite(y)) return {infinity(), y};
  if (x == 0 && y == 0) return {0, y};
  const int exponent = safe_exponent(z);
  const double mean = (times_power_of_2(libm::fabs(x), exponent) + scaled_length(z, exponent)) / 2;
  const double larger = times_power_of_2(libm::sqrt(mean), -exponent / 2);
  const double smaller = libm::fabs(y) / (2 * larger);
  return x < 0 ? Number{smaller, libm::copysign(larger, y)} : Number{larger, libm::copysign(smaller, y)};
}

/// `a * cosh(y) + i * b * sinh(y)`, where a zero factor wins over an infinity or a NaN.
PRIMREF_LONG_FUNCTOR Number hyperbolic(double a, double b, double y) {
  const double sign = libm::copysign(1.0, y);
  const bool is_large = libm::fabs(y) > kLargestExponent;
  const double even = is_large ? scaled_exp(libm::fabs(y), a, 0.5) : a * libm::cosh(y);
  const double odd = is_large ? scaled_exp(libm::fabs(y), b, sign / 2) : b * libm::sinh(y);
  return {a == 0 ? a : even, b == 0 ? b * sign : y == 0 && is_nan(b) ? y : odd};
}

PRIMREF_LONG_FUNCTOR Number sin(Number z) {
  if (!is_finite(z.real) && is_infinite(z.imag)) return {not_a_number(), infinity()};
  return hyperbolic(libm::sin(z.real), libm::cos(z.real), z.imag);
}

PRIMREF_LONG_FUNCTOR Number cos(Number z) {
  if (!is_finite(z.real) && is_infinite(z.imag)) return {infinity(), not_a_number()};
  return hyperbolic(libm::cos(z.real), -libm::sin(z.real), z.imag);
}

PRIMREF_LONG_FUNCTOR Number tanh(Number z) {
  const auto [x, y] = z;
  if (y == 0) return {libm::tanh(x), y};
  if (!is_finite(y) && is_infinite(x)) return {libm::copysign(1.0, x), libm::copysign(0.0, y)};
  if (!is_finite(y)) return {x == 0 ? x : not_a_number(), not_a_number()};
  const double cosine = libm::cos(y);
  const double sine = libm::sin(y);
  // From here on the real part rounds to 1, and the squares below could overflow.
  if (libm::fabs(x) > 20) return {libm::copysign(1.0, x), 4 * sine * cosine * libm::exp(-2 * libm::fabs(x))};
  const double sinh = libm::sinh(x);
  const double divisor = sinh * sinh + cosine * cosine;
  return {sinh * libm::cosh(x) / divisor, sine * cosine / divisor};
}

/// For a product that came out as two NaNs: an infinite number as its direction, and any other with 0 for a NaN.
PRIMREF_FUNCTOR Number direction(Number z) {
  const bool is_far = is_infinite(z.real) || is_infinite(z.imag);
  const auto part = [&](double x) { return is_far || is_nan(x) ? libm::copysign(is_infinite(x) ? 1.0 : 0.0, x) : x; };
  return {part(z.real), part(z.imag)};
}

/// `exp(exponent * log(base))`. That product is C's, in which an infinite factor gives an infinity and not two NaNs.
PRIMREF_LONG_FUNCTOR Number pow(Number base, Number exponent) {
  const auto product = [](Number a, Number b) {
    return Number{a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  };
  const Number logarithm = log(base);
  Number power = product(exponent, logarithm);
  const bool has_infinity = is_infinite(exponent.real) || is_infinite(exponent.imag) || is_infinite(logarithm.real);
  if (has_infinity && is_nan(power.real) && is_nan(power.imag)) {
    power = product(direction(exponent), direction(logarithm));
    power = {power.real * infinity(), power.imag * infinity()};
  }
  return exp(power);
}

}  // namespace primref::functors::complex
