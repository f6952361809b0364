// Matrix products are cut into tiles, each of which one thread computes.
#pragma once

#include <primref/core/tensor.h>

#include "simd/panels.h"
#include "support/parallel.h"

namespace primref::cpu {

/// Whether `out = left * right`, `out += left * right` or `out -= left * right`.
enum class Update : uint8_t { set, add, subtract };

/// On one thread, for float and double. The rows of `out` are contiguous.
template <class T>
void multiply_tile(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes, Update update);

template <class T>
struct Product {
  Matrix<T> out;
  Matrix<const T> left;
  Matrix<const T> right;
  /// If there is one, each row of `out` starts from it.
  const T* bias = nullptr;
};

/// Computes `count` products of the same sizes on all threads.
template <class T>
void multiply_in_tiles(int64_t count, ProductSizes sizes, Update update, llvm::function_ref<Product<T>(int64_t)> nth);

/// A complex product is a real one, in which each element of the right factor is a 2 by 2 matrix. This makes two rows
/// of that factor from a complex row of `width` parts.
template <class T>
void as_real_rows(T* rows, const T* parts, int64_t width) {
  T* below = std::copy_n(parts, width, rows);
#pragma omp simd
  for (int64_t j = 0; j < width; j += 2) {
    below[j] = -parts[j + 1];
    below[j + 1] = parts[j];
  }
}

/// A matrix of a batch, or the only one.
template <class T>
Matrix<T> matrix_of(const Tensor& tensor, int64_t batch = 0) {
  const int64_t last = tensor.rank() - 1;
  return {tensor.data_as<T>() + batch * tensor.stride(0).value(), tensor.stride(last - 1).value(),
          tensor.stride(last).value()};
}

/// A view with the last two dims swapped.
inline Tensor transposed(const Tensor& matrices) {
  Shape shape = matrices.shape();
  Shape strides = matrices.strides();
  std::swap(shape.end()[-1], shape.end()[-2]);
  std::swap(strides.end()[-1], strides.end()[-2]);
  return matrices.view(std::move(shape), std::move(strides), matrices.offset());
}

/// A thread takes several, so that the others make up for one that is held up.
inline int64_t tiles_for(int threads) { return threads == 1 ? 1 : 6 * threads; }

inline int threads_for_products(int64_t multiplications) {
  // So many multiplications take about as long as moving a byte.
  constexpr int64_t kProductsPerByte = 4;
  return threads_for(multiplications / kProductsPerByte);
}

}  // namespace primref::cpu
