// Highway's own functions, which hold only within some bounds. The C library takes the elements outside them.
#pragma once

#include <cstdint>

namespace primref::cpu {

enum class BoundedCurve : uint8_t { exp, log, log2, log10, log1p, sin, cos, tanh, pow, atan2 };

// `out` may be an operand. A result depends on its own elements alone.

/// A logarithm, `sin` or `cos`.
void apply_curve(BoundedCurve curve, float* out, const float* x, int64_t count);
/// `exp`, `log`, `log1p`, `sin`, `cos` or `tanh`.
void apply_curve(BoundedCurve curve, double* out, const double* x, int64_t count);
/// `pow` or `atan2`.
void apply_curve(BoundedCurve curve, float* out, const float* x, const float* y, bool y_repeats, int64_t count);

}  // namespace primref::cpu
