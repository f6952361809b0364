// Highway's own functions, which hold only within some bounds. The C library takes the elements outside them.
#pragma once

#include <cstdint>

namespace primref::cpu {

enum class BoundedCurve : uint8_t {
  exp,
  expm1,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  // These take a pair.
  pow,
  atan2,
  fmod,
  remainder,
};

// `out` may be an operand. A result depends on its own elements alone.

void apply_curve(BoundedCurve curve, float* out, const float* x, int64_t count);
/// Not `log2` or `log10`, which are exact at the base's powers only where a wider type computes them.
void apply_curve(BoundedCurve curve, double* out, const double* x, int64_t count);
void apply_erfinv(float* out, const float* x, int64_t count);
void apply_curve(BoundedCurve curve, float* out, const float* x, const float* y, bool y_repeats, int64_t count);

}  // namespace primref::cpu
