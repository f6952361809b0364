#pragma once

#include "elementwise/formula.h"

namespace primref {

/// The values that a quantized tensor may hold.
struct Levels {
  /// The call's `quant_min` and `quant_max`, which must lie within the dtype's own range, and default to it.
  Levels(const Call& call, DType dtype) : least(call.named("quant_min")), most(call.named("quant_max")) {
    const bool is_float8 = is_floating(dtype) && size_of(dtype) == 1;
    if (!is_float8 && (!is_integer(dtype) || size_of(dtype) > 4))
      fail(ErrorKind::value, "values cannot be quantized to {}", dtype);
    const Scalar low = is_float8 ? Scalar(-largest_finite(dtype)) : integer_range(dtype).low;
    const Scalar high = is_float8 ? Scalar(largest_finite(dtype)) : integer_range(dtype).high;
    if (least.is_none()) least = low;
    if (most.is_none()) most = high;
    if (least.get_if<Scalar>() != nullptr &&
        (unpack<double>(least) < low.as<double>() || unpack<double>(most) > high.as<double>()))
      fail("{} cannot hold the values from {} to {}", dtype, least, most);
  }

  double span() const { return unpack<double>(most) - unpack<double>(least); }
  Term clamped(const Term& x) const {
    if (least.get_if<Scalar>() != nullptr) return x("clamp", least, most);
    return x("clamp.Tensor", x.of(least.tensor()).reshaped({}), x.of(most.tensor()).reshaped({}));
  }

  Value least;
  Value most;
};

/// The least and the greatest value over some dims, widened to take in 0.
inline std::pair<Term, Term> range_with_zero(const Term& x, const Ints& dims, bool keepdim) {
  return {x("amin", dims, keepdim)("clamp", Value(), 0), x("amax", dims, keepdim)("clamp", 0)};
}

}  // namespace primref
