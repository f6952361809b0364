// The error function's complement and inverse, and the normal distribution's. They keep their digits in the tails.
#include <primref/refs/error_function.h>

#include <cmath>
#include <numbers>

#include "approximation.h"
#include "families.h"

namespace primref {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

long double scaled_complement(long double x) {
  if (x < 10) return std::exp(x * x) * std::erfc(x);
  long double fraction = x;
  for (int k = 30; k > 0; --k) fraction = x + k / (2 * fraction);
  return std::numbers::inv_sqrtpi_v<long double> / fraction;
}

/// For `x` from 0 on. Times `x + 1/2`, it is smooth and nearly level over the whole half line.
Term erfcx_of_positive(const Term& x) {
  constexpr double kMiddle = 4;
  const Term level = interpolated(1 - 2 * kMiddle / (x + kMiddle), by_precision(x, 12, 26), [](long double t) {
    const long double at = kMiddle * (1 + t) / (1 - t);
    return (at + 0.5L) * scaled_complement(at);
  });
  return level / (x + 0.5);
}

/// `exp(sign * x * x)`. The square of the leading bits is exact, so the exponential has no error to magnify.
Term gaussian(const Term& x, double sign) {
  const Term size = x("abs")("clamp", Value(), 30);
  const Term leading = (size * 128)("floor") / 128;
  return (leading * leading * sign)("exp") * ((size - leading) * (size + leading) * sign)("exp");
}

Term erfc(const Term& x) { return (x < 0.5).pick(1 - x("erf"), gaussian(x, -1) * erfcx_of_positive(x)); }

Term erfcx(const Term& x) { return (x < 0.5).pick(gaussian(x, 1) * (1 - x("erf")), erfcx_of_positive(x)); }

/// `rest` is `1 - abs(y)`, which a caller may know to more digits. Newton's method improves Winitzki's estimate.
Term inverse_erf(const Term& y, const Term& rest) {
  constexpr double kShape = 0.147;
  const Term size = y("abs");
  const Term is_central = size < 0.5;
  const Term log_of_rest = rest("log");
  const Term logarithm = log_of_rest + size("log1p");
  const Term middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Term estimate = ((middle * middle - logarithm / kShape)("sqrt") - middle)("sqrt");
  Term central = size * (size * size * (std::numbers::pi / 12) + 1) / (2 * inv_sqrtpi);
  Term tail = estimate;
  for (int round = 0; round < by_precision(y, 2, 3); ++round) {
    central = central - (central("erf") - size) * (central * central)("exp") / (2 * inv_sqrtpi);
    const Term scaled = erfcx_of_positive(tail);
    tail = tail + (scaled("log") - tail * tail - log_of_rest) * scaled / (2 * inv_sqrtpi);
  }
  const Term root = is_central.pick(central, rest.is(0).pick(kInfinity, tail));
  return y.is(0).pick(y, (y < 0).pick(-root, root));
}

Term log_ndtr(const Term& x) {
  const Term t = x / sqrt2;
  return (x < -1).pick((erfcx_of_positive(-t) * 0.5)("log") - t * t, (erfc(t) * -0.5)("log1p"));
}

}  // namespace

Tensor approximated_erf(Builder& b, const Tensor& x) {
  const Term value(b, x);
  const Term size = value("abs");
  const Term square = value * value;
  const Term near_zero = value * power_series(square, by_precision(value, 10, 18), [](int k) {
                           return (k % 2 == 0 ? 2 : -2) * inv_sqrtpi / (std::tgamma(k + 1) * (2 * k + 1));
                         });
  const Term farther = 1 - (-square)("exp") * erfcx_of_positive(size);
  return (size < 1).pick(near_zero, (value < 0).pick(-farther, farther));
}

void define_error_functions(Registry& ops) {
  const auto add = [&](std::string_view name, std::string doc, Stage formula) -> const Op& {
    return ops.add(formula_op(name, std::move(doc), kInexactReal, std::move(formula)));
  };
  add_in_place_form(ops, add("erfc", "`1 - erf(self)`.", erfc));
  add_in_place_form(ops,
                    add("erfinv", "The inverse of `erf`.", [](const Term& y) { return inverse_erf(y, 1 - y("abs")); }));
  const auto add_precise = [&](std::string_view name, std::string doc, Stage formula) {
    ops.add(without_halves(formula_op(name, std::move(doc), kInexactReal, std::move(formula))));
  };
  add_precise("special_erfcx", "`exp(self ** 2) * erfc(self)`.", erfcx);
  add("special_ndtr", "The share of a normal distribution below self.",
      [](const Term& x) { return ((x * (1 / sqrt2))("erf") + 1) * 0.5; });
  add_precise("special_log_ndtr", "The logarithm of `special_ndtr`.", log_ndtr);
  add_precise("special_ndtri", "The inverse of `special_ndtr`.",
              [](const Term& p) { return inverse_erf(p * 2 - 1, p("minimum", 1 - p) * 2) * sqrt2; });
}

}  // namespace primref
