// The ops whose result has one element for each true element of a mask. They wait for the count.
#pragma once

#include <primref/graph/builder.h>

namespace primref::cuda {

Tensor find_nonzero(Builder& b, const Tensor& self);
/// `self[mask]` for a mask of self's own shape.
Tensor select_masked(Builder& b, const Tensor& self, const Tensor& mask);

}  // namespace primref::cuda
