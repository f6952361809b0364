// What each pointwise prim does to one element, on the wide types. Integers wrap around.
#pragma once

#include <primref/core/element.h>
#include <primref/core/error.h>

#include <array>
#include <cmath>

namespace primref::math {

template <class T>
concept Real = std::is_arithmetic_v<T>;
template <class T>
concept Inexact = !std::is_integral_v<T>;

template <class T>
T plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) + b);
  return a + b;
}

template <class T>
T times(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) * b);
  return a * b;
}

/// The plain formula, as in PyTorch. C++'s own turns some NaNs back into infinities.
template <>
inline Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

inline double quotient(double a, double b) { return a / b; }
/// By Smith's method, which decides what PyTorch makes of an infinity.
inline Complex quotient(Complex a, Complex b) {
  if (b == 0.0) return {a.real() / 0.0, a.imag() / 0.0};
  const bool is_flat = std::fabs(b.real()) >= std::fabs(b.imag());
  const double slope = is_flat ? b.imag() / b.real() : b.real() / b.imag();
  const Complex turn = is_flat ? Complex(1, -slope) : Complex(slope, -1);
  return times(a, turn) / times(b, turn).real();
}

template <class T>
T negated(T a) {
  if constexpr (std::is_integral_v<T>) return times<T>(a, -1);
  return -a;
}

/// The value after it has been stored in an element of `dtype`.
template <class T>
T rounded(T value, DType dtype) {
  std::array<std::byte, sizeof(Complex)> element{};
  store(element.data(), dtype, value);
  return load<T>(element.data(), dtype);
}

/// NaN wins.
template <Real T>
T larger(T a, T b) {
  return std::isnan(a) || a > b ? a : b;
}

template <Real T>
T smaller(T a, T b) {
  return std::isnan(a) || a < b ? a : b;
}

inline int64_t truncated_quotient(int64_t a, int64_t b) {
  if (b == 0) fail("{} is divided by zero", a);
  return b == -1 ? negated(a) : a / b;
}

inline int64_t truncated_remainder(int64_t a, int64_t b) { return a - times(truncated_quotient(a, b), b); }
inline double truncated_remainder(double a, double b) { return std::fmod(a, b); }

template <Real T>
bool rounds_up(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0);
}

/// With the sign of the divisor, but a zero has that of the dividend.
template <Real T>
T floored_remainder(T a, T b) {
  return rounds_up(a, b) ? truncated_remainder(a, b) + b : truncated_remainder(a, b);
}

inline int64_t floored_quotient(int64_t a, int64_t b) { return truncated_quotient(a, b) - (rounds_up(a, b) ? 1 : 0); }
inline double floored_quotient(double a, double b) {
  // Dividing first could round up to an integer that the true quotient stays short of.
  const double whole = b == 0 ? a / b : std::round((a - std::fmod(a, b)) / b) - (rounds_up(a, b) ? 1 : 0);
  return whole == 0 ? std::copysign(0.0, a / b) : whole;
}

inline int64_t floor(int64_t a) { return a; }
inline double floor(double a) { return std::floor(a); }

inline double expm1(double a) { return std::expm1(a); }
inline Complex expm1(Complex a) {
  const double half_sine = std::sin(a.imag() / 2);
  return {std::expm1(a.real()) * std::cos(a.imag()) - 2 * half_sine * half_sine,
          std::exp(a.real()) * std::sin(a.imag())};
}

inline double log1p(double a) { return std::log1p(a); }
inline Complex log1p(Complex a) {
  if (a == 0.0) return a;
  if (std::isnan(a.real()) || std::isnan(a.imag())) return {NAN, NAN};
  const Complex plain = std::log(a + 1.0);
  return std::abs(a) < 0.5 ? Complex(std::log1p(2 * a.real() + std::norm(a)) / 2, plain.imag()) : plain;
}

inline int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, exponent & 1) : 0;
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2 == 1) result = times(result, base);
  }
  return result;
}
inline double power(double base, double exponent) { return std::pow(base, exponent); }
inline Complex power(Complex base, Complex exponent) { return std::exp(exponent * std::log(base)); }

/// For a number as the exponent, PyTorch takes roots and products where it can. They differ from `power` at the zeros
/// and the infinities.
template <Inexact T>
T power_by_number(T base, T exponent) {
  if (exponent == 0.0) return 1;
  if (exponent == 1.0) return base;
  if (exponent == 0.5) return std::sqrt(base);
  if (exponent == 2.0) return times(base, base);
  if (exponent == 3.0) return times(times(base, base), base);
  const bool inverts = exponent == -0.5 || exponent == -1.0 || exponent == -2.0;
  return inverts ? quotient(T(1), power_by_number(base, -exponent)) : power(base, exponent);
}

}  // namespace primref::math
