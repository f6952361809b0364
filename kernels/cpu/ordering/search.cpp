// Binary searches. Several run side by side, so that they wait for memory together.
#include <primref/meta/promotion.h>

#include <bit>

#include "kernels.h"
#include "support/blocks.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

constexpr int64_t kAbreast = 64;

/// It probes the elements that PyTorch does, so the two agree even on a sequence with NaNs.
template <class T, bool kRight>
void bisect(int64_t* places, const T* sorted, int64_t length, const T* values, int64_t count) {
  std::array<int64_t, kAbreast> ends;
  ends.fill(length);
  std::fill_n(places, count, 0);
  for (auto rounds = std::bit_width<uint64_t>(length); rounds > 0; --rounds) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t middle = (places[i] + ends[i]) >> 1;
      const T probe = sorted[std::min(middle, length - 1)];
      // All ones or all zeros, since a branch here would be mispredicted half of the time.
      const int64_t goes_left =
          -(int64_t{kRight ? probe > values[i] : probe >= values[i]} | int64_t{places[i] == ends[i]});
      places[i] += (middle + 1 - places[i]) & ~goes_left;
      ends[i] -= (ends[i] - middle) & goes_left;
    }
  }
}

template <class T>
void search_rows(const Tensor& out, const Tensor& sorted, const Tensor& values, bool right) {
  const int64_t length = sorted.shape().back().value();
  const int64_t rows = sorted.numel().value() / length;
  const int64_t each = values.numel().value() / rows;
  const int64_t groups = divide_up(each, kAbreast);
  const auto loop = right ? bisect<T, true> : bisect<T, false>;
  parallel_for(rows * groups, std::min(each, kAbreast) * 16 * std::bit_width<uint64_t>(length), [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i) {
      const Range own = Range{i % groups, i % groups + 1}.scaled(kAbreast, each);
      const int64_t first = i / groups * each + own.begin;
      loop(out.data_as<int64_t>() + first, sorted.data_as<T>() + i / groups * length, length,
           values.data_as<T>() + first, own.size());
    }
  });
}

void search(Builder& b, const Tensor& out, const Tensor& sorted, const Tensor& values, bool right) {
  const DType common = result_type({sorted, values});
  const DType wide = is_exact(common) ? DType::int64 : accumulator(common);
  const auto run = is_exact(wide)           ? search_rows<int64_t>
                   : wide == DType::float32 ? search_rows<float>
                                            : search_rows<double>;
  const auto operand = [&](const Tensor& tensor) { return packed(b, cast(b, tensor, common), wide); };
  write_packed(b, out, DType::int64,
               [&](const Tensor& places) { run(places, operand(sorted), operand(values), right); });
}

void searchsorted_kernel(Builder& b, const Result& out, const Tensor& sorted_sequence, const Tensor& self,
                         bool /*out_int32*/, bool right, std::optional<std::string_view> side, const Tensor& sorter) {
  search(b, out, sorter ? b("gather", {sorted_sequence, -1, sorter}) : sorted_sequence, self, right || side == "right");
}

void bucketize_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& boundaries, bool /*out_int32*/,
                      bool right) {
  search(b, out, boundaries, self, right);
}

}  // namespace

void add_searches(AddKernel add) {
  add("searchsorted.Tensor", {.run = searchsorted_kernel, .accepts = has_elements, .checks_ranges = true});
  add("bucketize.Tensor", {.run = bucketize_kernel, .accepts = has_elements});
}

}  // namespace primref::cpu
