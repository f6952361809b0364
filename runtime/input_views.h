// An argument whose layout differs from the declared layout is copied. An output that views the copy must become a view
// of the caller's tensor.
#pragma once

#include <primref/core/tensor.h>

namespace primref {

/// `view` shows elements of `copy`. This is the view that shows the same elements of `original`, which has the shape of
/// `copy` and other strides. It is absent if no strides reach them, in which case eager PyTorch has no view either.
Tensor same_view_of(const Tensor& original, const Tensor& copy, const Tensor& view);

}  // namespace primref
