// Matrix products are cut into tiles, each of which one thread computes.
#pragma once

#include "simd/panels.h"
#include "support/parallel.h"

namespace primref::cpu {

/// `out = left * right`, or `out += left * right`, for float and double. The rows of `out` are contiguous.
template <class T>
void multiply_tile(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes, bool adds);

inline int threads_for_products(int64_t multiplications) {
  // So many multiplications take about as long as moving a byte.
  constexpr int64_t kProductsPerByte = 4;
  return threads_for(multiplications / kProductsPerByte);
}

}  // namespace primref::cpu
