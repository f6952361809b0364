#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_fourier_transform(Registry& ops);

/// Checks the `dim` and `normalization` of a transform, and gives the number of points in one signal of this shape.
Size checked_signal_size(Checker& m, Sizes shape, const Ints& dims, int64_t normalization);
/// The transformed dims, from the largest stride to the smallest.
Ints by_falling_stride(const Tensor& self, Ints dims);
/// PyTorch's layout: the other dims outermost, in the order of self's strides, and then `dims`.
Tensor transform_result(const Tensor& self, DType dtype, Sizes shape, const Ints& dims);

}  // namespace primref
