#include "packed_matrices.h"

#include <primref/meta/dims.h>

#include <atomic>

#include "simd/panels.h"
#include "support/packed.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

template <class T>
bool all_finite(const T* values, int64_t count) {
  // Only an infinity or a NaN times zero is not zero.
  T total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) total += values[i] * 0;
  return total == 0;
}

}  // namespace

PackedMatrices::PackedMatrices(Builder& b, const Tensor& matrices) {
  const Tensor wide = cast(b, matrices, accumulator(matrices.dtype()));
  const Tensor batch =
      wide.rank() == 3 ? wide
                       : wide.view(with_new_dim(wide.shape(), 0, 1), with_new_dim(wide.strides(), 0, 0), wide.offset());
  wide.dtype() == DType::float32 ? pack<float>(batch) : pack<double>(batch);
}

template <class T>
void PackedMatrices::pack(const Tensor& matrices) {
  const PanelLoops<T> loops = panel_loops<T>();
  const Ints sizes = concrete(matrices.shape());
  const Ints strides = concrete(matrices.strides());
  const int64_t across = divide_up(sizes[2], loops.width);
  const int64_t each = sizes[1] * loops.width;
  panels_ = backend().allocate_for(Tensor::fresh(matrices.dtype(), Shape{sizes[0], across, sizes[1], loops.width}));
  is_finite_.assign(sizes[0], 1);
  parallel_for(sizes[0] * across, 2 * each * int64_t{sizeof(T)}, [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i) {
      const Matrix<const T> matrix{matrices.data_as<T>() + i / across * strides[0], strides[1], strides[2]};
      const int64_t column = i % across * loops.width;
      T* panel = panels_.data_as<T>() + i * each;
      if (column + loops.width > sizes[2]) std::fill_n(panel, each, 0);
      loops.pack(panel, matrix.at(0, column), sizes[1], std::min(loops.width, sizes[2] - column));
      if (all_finite(panel, each)) continue;
#pragma omp atomic write
      is_finite_[i / across] = 0;
    }
  });
}

template <class T>
void PackedMatrices::multiply_as(const Tensor& out, const Tensor& left, int64_t matrix) const {
  const PanelLoops<T> loops = panel_loops<T>();
  const ProductSizes sizes{out.size(0).value(), left.size(1).value(), out.size(1).value()};
  const Matrix<T> results{out.data_as<T>(), out.stride(0).value(), 1};
  const Matrix<const T> factors{left.data_as<T>(), left.stride(0).value(), 1};
  const T* first = panels_.data_as<T>() + matrix * panels_.stride(0).value();
  const auto panel = [&, each = panels_.stride(1).value()](int64_t k, int64_t j) {
    return first + j / loops.width * each + k * loops.width;
  };
  for (int64_t k = 0; k < sizes.depth; k += loops.depth) {
    for (int64_t j = 0; j < sizes.columns; j += loops.width) {
      const int64_t depth = std::min(loops.depth, sizes.depth - k);
      const T* next = j + loops.width < sizes.columns ? panel(k, j + loops.width) : panel(k + depth, 0);
      const ProductSizes tile{sizes.rows, depth, std::min(loops.width, sizes.columns - j)};
      loops.multiply({results.at(0, j), factors.at(0, k), panel(k, j), tile, k > 0, {next, loops.width, 1}});
    }
  }
}

void PackedMatrices::multiply(Builder& b, const Tensor& out, const Tensor& left, int64_t matrix) const {
  const DType wide = panels_.dtype();
  const Tensor factors = left.dtype() == wide && same(left.stride(1), 1) ? left : packed(b, left, wide);
  write_packed(b, out, wide, [&](const Tensor& result) {
    wide == DType::float32 ? multiply_as<float>(result, factors, matrix) : multiply_as<double>(result, factors, matrix);
  });
}

}  // namespace primref::cpu
