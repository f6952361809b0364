#include "arithmetic.h"

#include <cmath>

namespace primref::emit {
namespace {

/// `prefers` is the comparison by which an element wins. A NaN always does.
Expr extreme(Basic plain, Basic prefers, const Expr& x, const Expr& y) {
  if (is_exact(x.dtype)) return x(plain, y);
  if (y.fill && !std::isnan(y.fill->as<double>())) return y(prefers, x).pick(y, x);
  return (y(prefers, x) | y.is_nan()).pick(y, x);
}

}  // namespace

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
