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
    T* to = out.data_as<T>();
    const T* factors = left.data_as<T>();
    const T* matrices = right.data_as<T>();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      loop(to + row * sizes.columns, factors + row * sizes.depth,
           matrices + row / sizes.rows * sizes.depth * sizes.columns, sizes.depth, sizes.columns);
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

/// Joins each two columns of a matrix of bytes into one column of pairs.
template <class Byte>
void pair_columns(int32_t* pairs, const Byte* rows, int64_t pitch, int64_t count, int64_t depth) {
  for (int64_t i = 0; i < count; ++i) pair_neighbours(pairs + i * divide_up(depth, 2), rows + i * pitch, depth);
}

/// The same with each two rows, into a panel.
void pair_rows(int32_t* panel, int64_t width, const int8_t* rows, int64_t pitch, int64_t depth, int64_t columns) {
  for (int64_t k = 0; k < depth; k += 2, panel += width) {
    // The left factor has zeros for a last row that is missing.
    pair_lines(panel, rows + k * pitch, rows + std::min(k + 1, depth - 1) * pitch, columns);
    std::fill(panel + columns, panel + width, 0);
  }
}

template <class Byte>
void multiply_bytes(const Tensor& out, const Tensor& left, const Tensor& right) {
  const PanelLoops<int32_t> loops = panel_loops<int32_t>();
  const ProductSizes sizes{out.size(0).value(), left.size(1).value(), out.size(1).value()};
  const int64_t half = divide_up(sizes.depth, 2);
  const Scratch<int32_t> pairs(sizes.rows * half);
  parallel_for(sizes.rows, 3 * sizes.depth, [&](Range rows) {
    widest<int32_t, pair_columns<Byte>>()(&pairs[rows.begin * half], left.data_as<Byte>() + rows.begin * sizes.depth,
                                          sizes.depth, rows.size(), sizes.depth);
  });
  const int threads = threads_for_products(sizes.rows * half * sizes.columns);
  const int64_t across = divide_up(sizes.columns, loops.width);
  const int64_t down = across >= 2 * threads ? 1 : std::min<int64_t>(threads, sizes.rows);
  run_tasks(across * down, threads, [&](int64_t tile) {
    const Range rows = Range{0, sizes.rows}.part(tile % down, down);
    const Range columns = Range{tile / down, tile / down + 1}.scaled(loops.width, sizes.columns);
    const Matrix<const int8_t> own = matrix_of<const int8_t>(right).at(0, columns.begin);
    const Scratch<int32_t> panel(half * loops.width);
    if (own.column_stride == 1 || columns.size() == 1) {
      widest<int32_t, pair_rows>()(panel.data(), loops.width, own.data, own.row_stride, sizes.depth, columns.size());
    } else {
      const Scratch<int32_t> turned(half * columns.size());
      widest<int32_t, pair_columns<int8_t>>()(turned.data(), own.data, own.column_stride, columns.size(), sizes.depth);
      loops.pack(panel.data(), {turned.data(), 1, half}, half, columns.size());
    }
    loops.multiply({matrix_of<int32_t>(out).at(rows.begin, columns.begin),
                    {&pairs[rows.begin * half], half, 1},
                    panel.data(),
                    {rows.size(), half, columns.size()},
                    false,
                    {panel.data(), 0, 0}});
  });
}

void byte_product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  const Tensor right = same(mat2.stride(0), 1) ? mat2 : packed(b, mat2, mat2.dtype());
  const Tensor left = packed(b, self, self.dtype());
  (self.dtype() == DType::int8 ? multiply_bytes<int8_t> : multiply_bytes<uint8_t>)(out, left, right);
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
