// The sum and mean of `embedding_bag`, without a copy of the rows.
#include <primref/refs/bag_call.h>

#include <atomic>
#include <cstring>

#include "kernels.h"
#include "simd/rows.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

/// The rule words the refusal of any other offsets.
bool has_valid_offsets(const BagCall& bag) {
  const IndexPointer offsets = pointer_to(bag.offsets);
  const int64_t count = bag.offsets.numel().value();
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] < offsets[i - 1]) return false;
  }
  return offsets[0] == 0 && offsets[count - 1] <= bag.indices.numel().value();
}

bool accepts(const Call& call) {
  const BagCall bag(call);
  return bag.mode != BagCall::Mode::max && bag.bags.value() > 0 && bag.weight.numel().value() > 0 &&
         same(bag.weight.stride(1), 1) && is_index_vector(bag.indices) && is_index_vector(bag.offsets) &&
         (!bag.per_sample_weights || is_contiguous(bag.per_sample_weights)) && has_valid_offsets(bag);
}

void fill(const Tensor& vector, Range range, int64_t value) {
  if (vector.dtype() == DType::int64) {
    std::fill_n(vector.data_as<int64_t>() + range.begin, range.size(), value);
  } else {
    std::fill_n(vector.data_as<int32_t>() + range.begin, range.size(), static_cast<int32_t>(value));
  }
}

void embedding_bag_kernel(Call& call, const Result& out) {
  const BagCall bag(call);
  const Tensor& offset2bag = call.results[1].tensor();
  const Tensor& bag_size = call.results[2].tensor();
  const IndexPointer indices = pointer_to(bag.indices);
  const IndexPointer offsets = pointer_to(bag.offsets);
  const int64_t count = bag.indices.numel().value();
  const int64_t bags = bag.bags.value();
  const int64_t size = size_of(out.dtype());
  const int64_t width = out.size(1).value();
  const int64_t ahead = rows_ahead(width * size, 1);
  const int64_t padding = bag.padding.value_or(-1).value();
  const auto members = [&, known = bag.offsets.numel().value()](int64_t i) {
    return Range{offsets[i], i + 1 < known ? offsets[i + 1] : count};
  };

  fill(bag_size, {0, bag_size.numel().value()}, 0);
  std::atomic<bool> in_range = true;
  parallel_for(bags, (count / bags + 1) * width * size, [&](Range some) {
    // Only results are written, so each part can check its own indices. The last also takes any that no bag has.
    const Range own{offsets[some.begin], some.end == bags ? count : offsets[some.end]};
    if (!all_within(indices + own.begin, 1, own.size(), 0, bag.weight.size(0).value() - 1)) {
      in_range = false;
      return;
    }
    for (int64_t i = some.begin; i < some.end; ++i) {
      const Range range = members(i);
      int64_t divisor = 1;
      if (bag.mode == BagCall::Mode::mean) {
        divisor = 0;
        for (int64_t k = range.begin; k < range.end; ++k) divisor += indices[k] != padding ? 1 : 0;
        fill(bag_size, {i, i + 1}, divisor);
      }
      sum_rows({.out = out.data() + i * width * size,
                .width = width,
                .source = bag.weight.data(),
                .scale = bag.weight.stride(0).value() * size,
                .terms = indices + range.begin,
                .count = range.size(),
                .known_terms = own.end - range.begin,
                .ahead = ahead,
                .skipped = padding,
                .weights = bag.per_sample_weights ? bag.per_sample_weights.data() + range.begin * size : nullptr,
                .divisor = divisor},
               out.dtype());
    }
  });

  if (!in_range) backend_of(call.builder).check_ranges(call);

  if (!same(offset2bag.numel(), 0)) {
    for (int64_t i = 0; i < bag.offsets.numel().value(); ++i) fill(offset2bag, members(i), i);
  }
  // Outside the max mode, the fourth result repeats the third.
  std::memcpy(call.results[3].tensor().data(), bag_size.data(), bag_size.bytes_needed());
}

}  // namespace

void add_embedding_bag(AddKernel add) {
  for (const std::string_view op : BagCall::kOverloads) {
    add(op, {.run = embedding_bag_kernel, .accepts = accepts, .checks_ranges = true});
  }
}

}  // namespace primref::cpu
