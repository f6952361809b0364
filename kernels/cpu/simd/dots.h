// Products of a few rows with a large matrix, which is read once where it lies and in its own dtype.
#pragma once

#include <primref/core/dtype.h>

#include <cstddef>

#include "panels.h"

namespace primref::cpu {

/// `out[i, j] += dot(few[i], many[j])`. The rows of both are contiguous. With double, `many` is float64; with float, it
/// is float32, float16, bfloat16 or int8. An element's bits don't depend on how the product is cut.
template <class T>
struct Dots {
  Matrix<T> out;
  Matrix<const T> few;
  const std::byte* many;
  DType dtype;
  /// Between the rows of `many`, in elements.
  int64_t pitch;
  ProductSizes sizes;
};

void add_dots(const Dots<float>& dots);
void add_dots(const Dots<double>& dots);

}  // namespace primref::cpu
