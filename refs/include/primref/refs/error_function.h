#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// `erf` by polynomials and `exp`, for a target that lacks it. x is in single or double precision.
Tensor approximated_erf(Builder& b, const Tensor& x);

}  // namespace primref
