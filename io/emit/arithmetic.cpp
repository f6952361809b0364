#include "arithmetic.h"

#include <cmath>

namespace primref::emit {
namespace {

/// Whether the reciprocal is exact, and a normal number in every dtype.
bool is_small_power_of_2(const std::optional<Scalar>& number) {
  if (!number || number->category() == Category::complex) return false;
  int exponent = 0;
  return std::abs(std::frexp(number->as<double>(), &exponent)) == 0.5 && std::abs(exponent) < 14;
}

/// `prefers` is the comparison by which an element wins. A NaN always does.
Expr extreme(Basic plain, Basic prefers, const Expr& x, const Expr& y) {
  if (is_exact(x.dtype)) return x(plain, y);
  if (y.fill && !std::isnan(y.fill->as<double>())) return y(prefers, x).pick(y, x);
  return (y(prefers, x) | y.is_nan()).pick(y, x);
}

}  // namespace

Expr pinned(const Expr& x) {
  if (!is_half(x.dtype)) return x.is_nan().pick(NAN, x);
  // A choice between halves may be made in float32, but their bits have to be rounded.
  constexpr int kNanInBothFormats = 0x7fc0;
  return x.is_nan().pick(kNanInBothFormats, x.bits_as(DType::int16)).bits_as(x.dtype);
}

Expr quotient(const Expr& x, const Expr& y, bool is_decisive) {
  if (is_small_power_of_2(y.fill)) return x(Basic::divide, y);
  // A GPU divides float32 approximately, and float64 has the bits to spare.
  if (is_decisive && x.dtype == DType::float32)
    return quotient(x.to(DType::float64), y.to(DType::float64), true).to(x.dtype);
  // Once the divisor depends on the dividend, it is no constant or broadcast whose reciprocal could be taken first.
  return x(Basic::divide, x.is_nan().pick(x, y));
}

Expr combined(Combine how, const Expr& x, const Expr& y) {
  switch (how) {  // clang-format off
    case Combine::add: return x + y;
    case Combine::multiply: return x * y;
    case Combine::both: return x & y;
    case Combine::either: return x | y;
    case Combine::maximum: return extreme(Basic::maximum, Basic::gt, x, y);
    case Combine::minimum: return extreme(Basic::minimum, Basic::lt, x, y);
    case Combine::maximum_of_numbers: return x(Basic::maximum, y);
    default: return y;
  }  // clang-format on
}

Scalar identity_of(Combine how, DType dtype) {
  if (how == Combine::add || how == Combine::either) return 0;
  if (how == Combine::multiply || how == Combine::both) return 1;
  if (is_floating(dtype)) return how == Combine::minimum ? HUGE_VAL : -HUGE_VAL;
  return how == Combine::minimum ? integer_range(dtype).high : integer_range(dtype).low;
}

}  // namespace primref::emit
