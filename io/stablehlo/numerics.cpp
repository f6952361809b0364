#include "numerics.h"

#include <cmath>

#include "table.h"

namespace primref::hlo {
namespace {

/// Whether the reciprocal is exact, and a normal number in every dtype.
bool is_small_power_of_2(const std::optional<Scalar>& number) {
  if (!number || number->category() == Category::complex) return false;
  int exponent = 0;
  return std::abs(std::frexp(number->as<double>(), &exponent)) == 0.5 && std::abs(exponent) < 14;
}

Ssa divide(const Step& s) {
  const bool is_decisive = s.f.sensitivity().is_decisive(s.result());
  // XLA makes one kernel of a normalization only if its means are plain.
  if (!is_decisive && s.f.sensitivity().is_statistic(s.result())) return s.self()(Basic::divide, s.operand("other"));
  return quotient(s.self(), s.operand("other"), is_decisive);
}

/// On the negative real axis, the sign of the zero picks the root. XLA ignores it.
Ssa complex_root(const Expr& z) {
  const DType part = real_dtype(z.dtype);
  const auto part_of = [&](Basic which, const Ssa& whole) { return z.of(z.f->basic(which, whole, part)); };
  const Expr root = z(Basic::sqrt);
  const Expr height = part_of(Basic::imaginary, root)(Basic::abs);
  const Expr is_below = part_of(Basic::imaginary, z).bits_as(part == DType::float32 ? DType::int32 : DType::int64) < 0;
  return z.f->basic(Basic::complex, {part_of(Basic::real, root), is_below.pick(height(Basic::negate), height)},
                    z.dtype);
}

Ssa square_root(const Step& s) {
  if (is_complex(s.dtype())) return complex_root(s.self());
  // A GPU's root of a float32 square need not be the whole number.
  const bool widens = s.dtype() == DType::float32 && s.f.sensitivity().is_decisive(s.result());
  return s.self().to(widens ? DType::float64 : s.dtype())(Basic::sqrt).to(s.dtype());
}

Ssa power(const Step& s) {
  Expr plain = s.self()(Basic::power, s.operand("exponent"));
  if (!is_complex(s.dtype())) return plain;
  // To the power 0, PyTorch gives 1, or NaN where the logarithm of the base is not finite.
  const Expr exponent = s.operand("exponent");
  const Expr by_logarithm = (exponent * s.self()(Basic::log))(Basic::exp);
  // XLA takes 0 to a power that is not real for NaN.
  const Expr vanishes = s.self().is(0) & (exponent.of(s.f.basic(Basic::real, exponent, real_dtype(s.dtype()))) > 0);
  return vanishes.pick(0, exponent.is(0).pick(by_logarithm, plain));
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

void add_numerics(Table& table) {
  table.add("div.Tensor", divide);
  table.add("sqrt", square_root);
  table.add("pow.Tensor_Tensor", power);
}

}  // namespace primref::hlo
