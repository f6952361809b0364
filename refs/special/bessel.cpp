// The modified Bessel functions of the first kind, of orders 0 and 1.
#include <cmath>
#include <numbers>

#include "approximation.h"
#include "families.h"

namespace primref {
namespace {

/// `exp(-x) * I(x)`, by its power series or, far out, by its asymptotic one.
long double scaled_bessel(int order, long double x) {
  const bool is_far = x > 50;
  long double term =
      is_far ? 1 / std::sqrt(2 * std::numbers::pi_v<long double> * x) : std::exp(-x) * std::pow(x / 2, order);
  long double total = term;
  for (int k = 1; std::fabs(term) > total * 1e-21L; ++k) {
    term *= is_far ? ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x) : x * x / (4 * k * (k + order));
    total += term;
  }
  return total;
}

template <int kOrder>
Term scaled(const Term& x) {
  constexpr double kSplit = 8;
  const Term size = x("abs");
  const Term near = interpolated(size * (2 / kSplit) - 1, by_precision(x, 20, 32), [](long double t) {
    const long double at = (t + 1) * kSplit / 2;
    return scaled_bessel(kOrder, at) * (kOrder == 0 ? 1 : (at + 1) / at);
  });
  const Term far = interpolated(2 * kSplit / size - 1, by_precision(x, 8, 26), [](long double t) {
    const long double at = 2 * kSplit / (t + 1);
    return scaled_bessel(kOrder, at) * std::sqrt(at);
  });
  const Term value = (size <= kSplit).pick(kOrder == 0 ? near : near * size / (size + 1), far / size("sqrt"));
  return kOrder == 0 ? value : (x < 0).pick(-value, value);
}

template <int kOrder>
Term unscaled(const Term& x) {
  return scaled<kOrder>(x) * x("abs")("exp");
}

}  // namespace

void define_bessel(Registry& ops) {
  constexpr const char* kFirst = "The modified Bessel function of order 0.";
  constexpr const char* kSecond = "The modified Bessel function of order 1.";
  ops.add(formula_op("i0", kFirst, kInexactReal, unscaled<0>));
  ops.add(formula_op("special_i1", kSecond, kInexactReal, unscaled<1>));
  ops.add(without_halves(formula_op("special_modified_bessel_i0", kFirst, kInexactReal, unscaled<0>)));
  ops.add(without_halves(formula_op("special_modified_bessel_i1", kSecond, kInexactReal, unscaled<1>)));
  ops.add(formula_op("special_i0e", "`exp(-abs(self)) * i0(self)`.", kInexactReal, scaled<0>));
  ops.add(formula_op("special_i1e", "`exp(-abs(self)) * special_i1(self)`.", kInexactReal, scaled<1>));
}

}  // namespace primref
