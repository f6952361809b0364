// Matrix products of floating and complex dtypes. The shapes and the layouts alone choose the method.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "kernels.h"
#include "simd/dots.h"
#include "support/block_cache.h"
#include "support/blocks.h"
#include "support/packed.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// Up to so many rows, or columns, a product is a set of dot products.
constexpr int64_t kMostDotRows = 8;
constexpr int64_t kMostDotColumns = 4;
/// Up to so many rows, it is cheaper to copy the left factor into panels than the right one.
constexpr int64_t kMostTurnedRows = 160;
/// Neither pays with fewer terms.
constexpr int64_t kLeastDepth = 32;

/// In a batch of products with at most so many multiplications, a tile would take longer to set up than to compute.
constexpr int64_t kMostTiny = 128;

/// `out = left * right + bias`. `out` and the bias, which may be absent, have the dtype `T`, and `out` is contiguous.
struct Factors {
  Tensor out;
  Tensor left;
  Tensor right;
  Tensor bias;

  ProductSizes sizes() const {
    return {out.shape().end()[-2].value(), left.shape().back().value(), out.shape().back().value()};
  }
  int64_t batches() const { return out.rank() == 3 ? out.size(0).value() : 1; }
};

bool has_contiguous_rows(const Tensor& matrices) { return same(matrices.strides().back(), 1); }

/// `out += few * many.mT`.
template <class T>
void multiply_by_dots(Builder& b, const Tensor& out, const Tensor& given_few, const Tensor& many) {
  const Tensor few = packed(b, given_few, out.dtype());
  const Factors factors{out, few};
  const ProductSizes sizes = factors.sizes();
  const int64_t pitch = many.strides().end()[-2].value();
  const int64_t size = size_of(many.dtype());
  // A part is a run of rows of `many`, counted through all its matrices.
  parallel_for(factors.batches() * sizes.columns, sizes.depth * std::max(size, sizes.rows), [&](Range part) {
    for (int64_t done = part.begin; done < part.end;) {
      const int64_t batch = done / sizes.columns;
      const int64_t j = done % sizes.columns;
      const int64_t columns = std::min(sizes.columns - j, part.end - done);
      add_dots(Dots<T>{matrix_of<T>(out, batch).at(0, j),
                       matrix_of<const T>(few, batch),
                       many.data() + (batch * many.stride(0).value() + j * pitch) * size,
                       many.dtype(),
                       pitch,
                       {sizes.rows, sizes.depth, columns}});
      done += columns;
    }
  });
}

/// Computes the transpose of one product, so that the right factor is read where it lies, a few columns at a time.
template <class T>
void multiply_turned(Builder& b, const Factors& factors) {
  constexpr int64_t kGroup = 8 * kPanelRows;
  const PanelLoops<T> loops = panel_loops<T>();
  const ProductSizes sizes = factors.sizes();
  const int64_t depth = sizes.depth;
  const Tensor left = cast(b, factors.left, factors.out.dtype());
  const int64_t count = divide_up(sizes.rows, loops.width);
  const auto rows_of = [&](int64_t panel) { return Range{panel, panel + 1}.scaled(loops.width, sizes.rows); };
  const Scratch<T> panels(count * depth * loops.width);
  parallel_for(count * depth, loops.width * 2 * sizeof(T), [&](Range part) {
    for (int64_t panel = part.begin / depth; panel * depth < part.end; ++panel) {
      const int64_t first = std::max(part.begin, panel * depth);
      loops.pack(&panels[first * loops.width],
                 matrix_of<const T>(left).transposed().at(first % depth, rows_of(panel).begin),
                 std::min(part.end, (panel + 1) * depth) - first, rows_of(panel).size());
    }
  });

  const BlockAccess<T> right(factors.right);
  const int64_t pitch = factors.right.strides().back().value();
  const int64_t groups = divide_up(sizes.columns, kGroup);
  const int threads = threads_for_products(sizes.rows * depth * sizes.columns);
  run_tasks(groups, threads, [&](int64_t group) {
    const Range columns = Range{group, group + 1}.scaled(kGroup, sizes.columns);
    const Scratch<T> widened(right.is_direct(1) ? 0 : columns.size() * depth);
    for (int64_t j = 0; !right.is_direct(1) && j < columns.size(); ++j)
      right.load((columns.begin + j) * pitch, 1, depth, &widened[j * depth]);
    const Matrix<const T> weights = right.is_direct(1)
                                        ? matrix_of<const T>(factors.right).transposed().at(columns.begin, 0)
                                        : Matrix<const T>{widened.data(), depth, 1};
    const Scratch<T> tile(kGroup * loops.width);
    for (int64_t panel = 0; panel < count; ++panel) {
      const Range rows = rows_of(panel);
      for (int64_t j = 0; j < columns.size(); j += kPanelRows) {
        // One step through memory for each term covers the weights of the next tile.
        const Matrix<const T> next{weights.at(std::min(j + kPanelRows, columns.size() - 1), 0).data, kPanelRows, 0};
        loops.multiply({{&tile[j * loops.width], loops.width, 1},
                        weights.at(j, 0),
                        &panels[panel * depth * loops.width],
                        {std::min(kPanelRows, columns.size() - j), depth, rows.size()},
                        false,
                        next,
                        factors.bias ? factors.bias.data_as<T>() + columns.begin + j : nullptr});
      }
      loops.transpose(matrix_of<T>(factors.out).at(rows.begin, columns.begin), {tile.data(), 1, loops.width},
                      rows.size(), columns.size());
    }
  });
}

template <class T>
void multiply_tiny(const Tensor& out, const Tensor& left, const Tensor& right, ProductSizes sizes) {
  parallel_for(out.size(0).value(), 16 * sizes.rows * sizes.depth * sizes.columns, [&, sizes](Range batches) {
    T* to = matrix_of<T>(out, batches.begin).data;
    Matrix<const T> first = matrix_of<const T>(left, batches.begin);
    Matrix<const T> second = matrix_of<const T>(right, batches.begin);
    const std::array steps{left.stride(0).value(), right.stride(0).value()};
    for (int64_t batch = 0; batch < batches.size(); ++batch, first.data += steps[0], second.data += steps[1]) {
      for (int64_t i = 0; i < sizes.rows; ++i) {
        for (int64_t j = 0; j < sizes.columns; ++j) {
          T total = 0;
#pragma GCC unroll 1
          for (int64_t k = 0; k < sizes.depth; ++k) total += *first.at(i, k).data * *second.at(k, j).data;
          *to++ = total;
        }
      }
    }
  });
}

template <class T>
void multiply(Builder& b, const Factors& factors) {
  const auto& [out, left, right, bias] = factors;
  const ProductSizes sizes = factors.sizes();
  const Tensor columns = transposed(right);
  const bool has_columns = has_contiguous_rows(columns) && sizes.depth >= kLeastDepth;
  const bool has_few_rows = has_columns && sizes.rows <= kMostDotRows;
  if (has_few_rows || (has_contiguous_rows(left) && sizes.depth >= kLeastDepth && sizes.columns <= kMostDotColumns)) {
    T* results = out.data_as<T>();
    const int64_t count = out.numel().value();
    if (!bias) std::fill_n(results, count, 0);
    for (int64_t i = 0; bias && i < count; i += sizes.columns)
      std::copy_n(bias.data_as<T>(), sizes.columns, results + i);
    return has_few_rows ? multiply_by_dots<T>(b, out, left, columns)
                        : multiply_by_dots<T>(b, transposed(out), columns, left);
  }
  if (has_columns && factors.batches() == 1 && sizes.rows <= std::min(kMostTurnedRows, sizes.columns / 2))
    return multiply_turned<T>(b, factors);
  const Tensor first = cast(b, left, out.dtype());
  const Tensor second = cast(b, right, out.dtype());
  if (out.rank() == 3 && sizes.rows * sizes.depth * sizes.columns <= kMostTiny)
    return multiply_tiny<T>(out, first, second, sizes);
  multiply_in_tiles<T>(factors.batches(), sizes, Update::set, [&](int64_t batch) {
    return Product<T>{matrix_of<T>(factors.out, batch), matrix_of<const T>(first, batch),
                      matrix_of<const T>(second, batch), factors.bias ? factors.bias.data_as<T>() : nullptr};
  });
}

void multiply_floats(Builder& b, const Tensor& out, const Tensor& left, const Tensor& right, const Tensor& bias = {}) {
  const DType wide = accumulator(out.dtype());
  write_packed(b, out, wide, [&](const Tensor& result) {
    (wide == DType::float32 ? multiply<float> : multiply<double>)(b, {result, left, right, packed(b, bias, wide)});
  });
}

/// A contiguous complex tensor as a real one whose rows are twice as long.
Tensor as_parts(const Tensor& tensor) {
  const Shape shape = with_size(tensor.shape(), tensor.rank() - 1, tensor.shape().back() * 2);
  return {real_dtype(tensor.dtype()), shape, contiguous_strides(shape), tensor.offset() * 2, tensor.storage()};
}

/// Of two complex vectors that have `count` parts each.
template <class T>
void complex_dot(T* out, const T* x, const T* y, int64_t count) {
  constexpr int64_t kLanes = 16;
  std::array<T, kLanes> straight{}, crossed{};
  const auto add_lanes = [&](int64_t first, int64_t lanes) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; ++i) {
      straight[i] += x[first + i] * y[first + i];
      crossed[i] += x[first + i] * y[first + (i ^ 1)];
    }
  };
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t first = 0; first < whole; first += kLanes) add_lanes(first, kLanes);
  add_lanes(whole, count - whole);
  out[0] = out[1] = 0;
  for (int64_t i = 0; i < kLanes; i += 2) {
    out[0] += straight[i] - straight[i + 1];
    out[1] += crossed[i] + crossed[i + 1];
  }
}

/// All three are contiguous parts, and the right factors have one column.
template <class T>
void multiply_by_complex_vectors(const Tensor& out, const Tensor& left, const Tensor& right) {
  const int64_t rows = left.shape().end()[-2].value();
  const int64_t depth = left.shape().back().value();
  parallel_for(out.numel().value() / 2, depth * sizeof(T), [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i) {
      widest<T, complex_dot<T>>()(out.data_as<T>() + 2 * i, left.data_as<T>() + i * depth,
                                  right.data_as<T>() + i / rows * depth, depth);
    }
  });
}

template <class T>
void multiply_complex(Builder& b, const Tensor& out, const Tensor& left, const Tensor& right) {
  const Tensor parts = as_parts(packed(b, right, right.dtype()));
  if (same(right.shape().back(), 1) && left.shape().back().value() >= kLeastDepth)
    return multiply_by_complex_vectors<T>(as_parts(out), as_parts(packed(b, left, left.dtype())), parts);
  const int64_t width = parts.shape().back().value();
  const Shape shape = with_size(parts.shape(), parts.rank() - 2, parts.shape().end()[-2] * 2);
  const Tensor squares = backend().allocate_for(Tensor::fresh(parts.dtype(), shape));
  parallel_for(parts.numel().value() / width, 3 * width * sizeof(T), [&](Range rows) {
    T* to = squares.data_as<T>();
    const T* from = parts.data_as<T>();
    for (int64_t row = rows.begin; row < rows.end; ++row) as_real_rows(to + 2 * row * width, from + row * width, width);
  });
  multiply<T>(b, {as_parts(out), as_parts(packed(b, left, left.dtype())), squares});
}

void product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  if (is_floating(out.dtype())) return multiply_floats(b, out, self, mat2);
  if (is_exact(out.dtype())) return multiply_integers(b, out, self, mat2);
  (out.dtype() == DType::complex64 ? multiply_complex<float> : multiply_complex<double>)(b, out, self, mat2);
}

void biased_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat1, const Tensor& mat2) {
  multiply_floats(b, out, mat1, mat2, self);
}

bool adds_bias(const Call& call) {
  const Tensor& out = call.results[0].tensor();
  return has_elements(call) && is_floating(out.dtype()) &&
         same(call.args[0].tensor().shape(), Sizes(out.shape().back())) &&
         call.named("alpha").get<Scalar>().equals(1) && call.named("beta").get<Scalar>().equals(1);
}

void int8_weights_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2, const Tensor& scales) {
  const Tensor sums = backend().allocate_for(Tensor::fresh(DType::float32, out.shape()));
  multiply_floats(b, sums, self, transposed(mat2));
  copy_(b, out, mul(b, sums, scales));
}

}  // namespace

void add_products(AddKernel add) {
  for (const char* op : {"mm", "bmm"}) add(op, {.run = product_kernel, .accepts = has_elements});
  add("addmm", {.run = biased_kernel, .accepts = adds_bias});
  add("_weight_int8pack_mm", {.run = int8_weights_kernel, .accepts = has_elements});
}

}  // namespace primref::cpu
