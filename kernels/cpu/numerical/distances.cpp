// The 1-, 2- and infinity norms of the differences between rows. The rule would store a value for each column of each
// pair of rows. Here one row meets a block of other rows, which lie side by side in vectors.
#include "kernels.h"
#include "layers/tiles.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// The totals of so many pairs stay in registers.
constexpr int64_t kPairs = 32;

enum class Norm : uint8_t { sum, euclidean, largest, largest_but_nan };

/// `columns` is the transposed block, with `kPairs` elements for each column.
template <Norm kNorm, class T>
void measure(T* distances, const T* row, const T* columns, int64_t length) {
  std::array<T, kPairs> totals{};
#pragma GCC unroll 1
  for (int64_t k = 0; k < length; ++k, columns += kPairs) {
#pragma omp simd
    for (int64_t j = 0; j < kPairs; ++j) {
      const T size = std::fabs(row[k] - columns[j]);
      if constexpr (kNorm == Norm::sum) totals[j] += size;
      if constexpr (kNorm == Norm::euclidean) totals[j] += size * size;
      if constexpr (kNorm == Norm::largest) totals[j] = kLarger(totals[j], size);
      if constexpr (kNorm == Norm::largest_but_nan) totals[j] = size > totals[j] ? size : totals[j];
    }
  }
#pragma omp simd
  for (int64_t j = 0; j < kPairs; ++j) distances[j] = kNorm == Norm::euclidean ? std::sqrt(totals[j]) : totals[j];
}

/// Both operands are contiguous batches of matrices. Without `second`, each row meets the later rows of `first`, and
/// the distances follow one another as `pdist` gives them.
template <class T>
void measure_all(const Tensor& out, const Tensor& first, const Tensor& second, double p) {
  const auto loop = p == 1   ? widest<T, measure<Norm::sum, T>>()
                    : p == 2 ? widest<T, measure<Norm::euclidean, T>>()
                    : second ? widest<T, measure<Norm::largest_but_nan, T>>()
                             : widest<T, measure<Norm::largest, T>>();
  const Tensor& others = second ? second : first;
  const int64_t length = first.shape().back().value();
  const int64_t rows = first.shape().end()[-2].value();
  const int64_t count = others.shape().end()[-2].value();
  const int64_t blocks = divide_up(count, kPairs);
  parallel_for(first.numel().value() / (rows * length) * blocks, rows * (length + 4) * kPairs, [&](Range some) {
    std::vector<T> columns(length * kPairs);
    std::array<T, kPairs> distances;
    for (int64_t task = some.begin; task < some.end; ++task) {
      const int64_t batch = task / blocks;
      const Range block = Range{task % blocks, task % blocks + 1}.scaled(kPairs, count);
      panel_loops<T>().transpose({columns.data(), kPairs, 1},
                                 {others.data_as<T>() + (batch * count + block.begin) * length, 1, length}, length,
                                 block.size());
      for (int64_t i = 0; i < (second ? rows : block.end - 1); ++i) {
        loop(distances.data(), first.data_as<T>() + (batch * rows + i) * length, columns.data(), length);
        const int64_t wanted = second ? block.begin : std::max(block.begin, i + 1);
        const int64_t left_out = second ? 0 : (i + 1) * (i + 2) / 2;
        std::copy_n(&distances[wanted - block.begin], block.end - wanted,
                    out.data_as<T>() + ((batch * rows + i) * count + wanted - left_out));
      }
    }
  });
}

void measure_into(Builder& b, const Tensor& out, const Tensor& first, const Tensor& second, double p) {
  const auto all = out.dtype() == DType::float32 ? measure_all<float> : measure_all<double>;
  write_packed(b, out, out.dtype(), [&](const Tensor& result) {
    all(result, packed(b, first, out.dtype()), packed(b, second, out.dtype()), p);
  });
}

void between_kernel(Builder& b, const Result& out, const Tensor& x1, const Tensor& x2, double p) {
  const auto with_batch = [&](const Tensor& x) {
    return expand(
        b, x, with_size(with_size(out.shape(), out.rank() - 2, x.shape().end()[-2]), out.rank() - 1, x.shape().back()));
  };
  measure_into(b, out, with_batch(x1), with_batch(x2), p);
}

void within_kernel(Builder& b, const Result& out, const Tensor& self, double p) { measure_into(b, out, self, {}, p); }

bool has_usual_norm(const Call& call) {
  const auto p = call.arg<double>("p");
  return has_float_elements(call) && !is_half(call.self().dtype()) && (p == 1 || p == 2 || p == HUGE_VAL);
}

/// Unless it is told not to, the rule may find Euclidean distances by a matrix product.
bool subtracts(const Call& call) {
  return has_usual_norm(call) && (call.arg<double>("p") != 2 || call.arg<std::optional<int64_t>>("compute_mode") == 2);
}

}  // namespace

void add_distances(AddKernel add) {
  add("_cdist_forward", {.run = between_kernel, .accepts = subtracts});
  add("_pdist_forward", {.run = within_kernel, .accepts = has_usual_norm});
}

}  // namespace primref::cpu
