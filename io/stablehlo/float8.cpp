// Conversions to float8, which XLA rounds and saturates otherwise than PyTorch does.
#include <bit>
#include <cmath>

#include "numerics.h"

namespace primref::hlo {
namespace {

constexpr int kFloatFractionBits = 23;
constexpr int kFloatBias = 127;
constexpr int kFloatInfinity = 0x7f80'0000;

/// The exponent, rounded up from half way but for the least one. The sign is ignored.
Expr power_of_2_code(const Expr& magnitude) {
  constexpr int kHalf = 1 << (kFloatFractionBits - 1);
  return (magnitude >= kFloatInfinity)
      .pick(0xff, magnitude.is(kHalf).pick(0, (magnitude + kHalf) >> kFloatFractionBits));
}

/// The nearest code without a sign, ties to even, as if the format had no largest number.
Expr nearest_code(const Expr& magnitude, int fraction_bits, int bias) {
  const int dropped = kFloatFractionBits - fraction_bits;
  const Expr to_even = (magnitude >> dropped) & 1;
  const Expr normal =
      (magnitude + to_even + ((1 << (dropped - 1)) - 1 - ((kFloatBias - bias) << kFloatFractionBits))) >> dropped;
  // The floats from here on are as far apart as the format's subnormals, so the addition does the rounding.
  const float anchor = std::ldexp(1.0F, dropped + 1 - bias);
  const Expr subnormal =
      (magnitude.bits_as(DType::float32) + double{anchor}).bits_as(DType::int32) - std::bit_cast<int>(anchor);
  return (magnitude < ((kFloatBias + 1 - bias) << kFloatFractionBits)).pick(subnormal, normal);
}

/// Beyond the largest number, e4m3fn saturates, e5m2 gives an infinity, and the formats with one zero give NaN.
Expr float8_code(const Expr& bits, DType dtype) {
  const Expr magnitude = (bits & INT32_MAX)(Basic::minimum, kFloatInfinity + 1);
  if (dtype == DType::float8_e8m0fnu) return power_of_2_code(magnitude);
  const bool has_one_zero = dtype == DType::float8_e4m3fnuz || dtype == DType::float8_e5m2fnuz;
  const int fraction_bits = dtype == DType::float8_e4m3fn || dtype == DType::float8_e4m3fnuz ? 3 : 2;
  const Expr code = nearest_code(magnitude, fraction_bits, (1 << (6 - fraction_bits)) - (has_one_zero ? 0 : 1));
  const Expr sign = (bits >> 24) & 0x80;
  if (has_one_zero) return (code > 0x7f).pick(0x80, code.is(0).pick(0, code | sign));
  return (magnitude > kFloatInfinity).pick(0x7f, code(Basic::minimum, dtype == DType::float8_e4m3fn ? 0x7e : 0x7c)) |
         sign;
}

}  // namespace

Expr as_float8(const Expr& x, DType dtype) {
  return float8_code(x.to(DType::float32).bits_as(DType::int32), dtype).to(DType::uint8).bits_as(dtype);
}

}  // namespace primref::hlo
