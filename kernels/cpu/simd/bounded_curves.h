// Highway's own functions, which hold only within some bounds. The C library takes the elements outside them.
#pragma once

#include <cstdint>

namespace primref::cpu {

enum class BoundedCurve : uint8_t { exp, log, log1p, sin, cos };

// `out` may be an operand. A result depends on its own elements alone.

/// All but `exp`.
void apply_curve(BoundedCurve curve, float* out, const float* x, int64_t count);
/// All but `sin` and `cos`, which lose too many digits near their zeros.
void apply_curve(BoundedCurve curve, double* out, const double* x, int64_t count);
/// `x ** y`.
void raise_floats(float* out, const float* x, const float* y, bool y_repeats, int64_t count);

}  // namespace primref::cpu
