#pragma once

#include <primref/prims/convolution.h>

#include "grid.h"

namespace primref::cpu {

/// For float and double. All tensors are contiguous, and the weight has a row for each of the result's channels and
/// taps. The axes are those of the convolution that leads from the result back to the input.
template <class T>
void convolve_transposed(const Convolution& c, const Axes& axes, const Tensor& out);

}  // namespace primref::cpu
