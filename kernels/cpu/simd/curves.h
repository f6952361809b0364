// Vector loops for the functions that networks apply to every element.
#pragma once

#include <cstdint>

namespace primref::cpu {

enum class Curve : uint8_t { exp, tanh, erf, sigmoid, silu, gelu, gelu_by_tanh, expm1, erfc, exp2 };

/// `out` may be `x`. A result depends on its own element alone.
void apply_curve(Curve curve, float* out, const float* x, int64_t count);

}  // namespace primref::cpu
