// Matrix products of integers, which wrap around.
#include "kernels.h"
#include "support/block_cache.h"
#include "support/packed.h"
#include "support/widest.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

template <class T>
void multiply_row(T* out, const T* left, const T* right, int64_t depth, int64_t columns) {
  std::fill_n(out, columns, 0);
  for (int64_t k = 0; k < depth; ++k, right += columns) {
    const T factor = left[k];
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j) out[j] += factor * right[j];
  }
}

/// All three are contiguous.
template <class T>
void multiply_rows(const Tensor& out, const Tensor& left, const Tensor& right) {
  const ProductSizes sizes{out.shape().end()[-2].value(), left.shape().back().value(), out.shape().back().value()};
  const auto loop = widest<T, multiply_row<T>>();
  parallel_for(out.numel().value() / sizes.columns, sizes.depth * sizes.columns, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      loop(out.data_as<T>() + row * sizes.columns, left.data_as<T>() + row * sizes.depth,
           right.data_as<T>() + row / sizes.rows * sizes.depth * sizes.columns, sizes.depth, sizes.columns);
    }
  });
}

template <class Byte>
int32_t pair_of(Byte first, Byte second) {
  return static_cast<int32_t>(static_cast<uint16_t>(first) | static_cast<uint32_t>(second) << 16);
}

template <class Byte>
void pair_lines(int32_t* pairs, const Byte* firsts, const Byte* seconds, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) pairs[i] = pair_of(firsts[i], seconds[i]);
}

template <class Byte>
void pair_neighbours(int32_t* pairs, const Byte* line, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count / 2; ++i) pairs[i] = pair_of(line[2 * i], line[2 * i + 1]);
  if (count % 2 != 0) pairs[count / 2] = pair_of<Byte>(line[count - 1], 0);
}

/// Joins each two columns of a matrix of bytes into one of pairs. The result is laid out along the same dim.
template <class Byte>
Tensor paired(Builder& b, const Tensor& matrix) {
  const int64_t rows = matrix.size(0).value();
  const int64_t depth = matrix.size(1).value();
  const int64_t half = divide_up(depth, 2);
  if (!is_contiguous(transposed(matrix))) {
    const Tensor bytes = packed(b, matrix, matrix.dtype());
    Tensor pairs = backend().allocate_for(Tensor::fresh(DType::int32, Shape{rows, half}));
    parallel_for(rows, 3 * depth, [&, loop = widest<int32_t, pair_neighbours<Byte>>()](Range some) {
      for (int64_t i = some.begin; i < some.end; ++i)
        loop(pairs.data_as<int32_t>() + i * half, bytes.data_as<Byte>() + i * depth, depth);
    });
    return pairs;
  }
  const Tensor pairs = backend().allocate_for(Tensor::fresh(DType::int32, Shape{half, rows}));
  const std::vector<Byte> zeros(rows);
  parallel_for(half, 6 * rows, [&, loop = widest<int32_t, pair_lines<Byte>>()](Range some) {
    for (int64_t k = some.begin; k < some.end; ++k) {
      const Byte* firsts = matrix.data_as<Byte>() + 2 * k * rows;
      loop(pairs.data_as<int32_t>() + k * rows, firsts, 2 * k + 1 < depth ? firsts + rows : zeros.data(), rows);
    }
  });
  return transposed(pairs);
}

void byte_product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  const Tensor left = self.dtype() == DType::int8 ? paired<int8_t>(b, self) : paired<uint8_t>(b, self);
  const Tensor right = transposed(paired<int8_t>(b, transposed(mat2)));
  const ProductSizes sizes{out.size(0).value(), left.size(1).value(), out.size(1).value()};
  multiply_in_tiles<int32_t>(1, sizes, Update::set, [&](int64_t /*batch*/) {
    return Product<int32_t>{matrix_of<int32_t>(out), matrix_of<const int32_t>(left), matrix_of<const int32_t>(right)};
  });
}

}  // namespace

void multiply_integers(Builder& b, const Tensor& out, const Tensor& left, const Tensor& right) {
  const DType wide = out.dtype() == DType::int64 ? DType::int64 : DType::int32;
  write_packed(b, out, wide, [&](const Tensor& result) {
    (wide == DType::int64 ? multiply_rows<uint64_t> : multiply_rows<uint32_t>)(result, packed(b, left, wide),
                                                                               packed(b, right, wide));
  });
}

void add_integer_products(AddKernel add) { add("_int_mm", {.run = byte_product_kernel, .accepts = has_elements}); }

}  // namespace primref::cpu
