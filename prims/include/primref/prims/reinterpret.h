// The views that read the same bytes as another dtype.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_reinterpretations(Registry& ops);

/// Self if such a view can surely be taken of it, and else a contiguous copy.
Tensor reinterpretable(Builder& b, const Tensor& self, DType dtype);
/// `signbit` by arithmetic alone, which takes any NaN as positive.
Tensor has_minus_sign(Builder& b, const Tensor& x);

}  // namespace primref
