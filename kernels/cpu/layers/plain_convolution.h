// A convolution that is not transposed, as a matrix product of the filters with the input's grids.
#pragma once

#include <primref/prims/convolution.h>

#include "epilogue.h"
#include "grid.h"

namespace primref::cpu {

/// For float and double. All tensors are contiguous and of that type.
template <class T>
void convolve_plain(Builder& b, const Convolution& c, const Axes& axes, const Tensor& out, const Epilogue& epilogue);

}  // namespace primref::cpu
