#include "bag_sums.h"

#include <primref/internal/named_ops.h>

#include "kernels.h"
#include "simd/rows.h"

namespace primref::cpu {
namespace {

/// These sums are carried in float32, which would lose more in a longer one than eager PyTorch does.
constexpr int64_t kLargestBag = 128;

int64_t readers_of(const Chain& chain, size_t source) {
  int64_t readers = 0;
  for (const Chain::Step& step : chain.steps)
    readers += std::ranges::count(step.operands, source, &Chain::Operand::step);
  return readers;
}

}  // namespace

Tensor join_bag_sum(Chain& chain, size_t step) {
  Chain::Step& sum = chain.steps[step];
  if (sum.op != &aten().sum || !sum.operands.front().step || unpack<Ints>(sum.args[1]) != Ints{1}) return {};
  const size_t source = *sum.operands.front().step;
  Chain::Step& gather = chain.steps[source];
  if (gather.op != &aten().index || gather.operands.size() != 1 || readers_of(chain, source) > 1) return {};
  const Chain::Operand& index = gather.operands.front();
  Tensor table = gather.args[0].tensor();
  const bool has_bags = index.indexed_dim == 0 && index.row_shape.size() == 1 && index.row_shape[0] <= kLargestBag &&
                        sum.operands.front().row_shape == gather.row_shape;
  const bool suits = table.rank() == 2 && same(table.stride(1), 1) && table.dtype() == sum.dtype &&
                     is_floating(sum.dtype) && has_arithmetic(sum.dtype) &&
                     (step + 1 < chain.steps.size() || is_contiguous(chain.result));
  if (!has_bags || !suits) return {};
  sum.operands = std::exchange(gather.operands, {});
  return table;
}

void sum_bags(const Tensor& out, const Tensor& table, const Tensor& indices) {
  const int64_t bags = indices.size(0).value();
  const int64_t each = indices.size(1).value();
  const Lookup lookup{pointer_to(indices), table.size(0).value(), table.stride(0).value(), true};
  std::vector<int64_t> offsets(bags * each);
  for (int64_t i = 0; i < bags; ++i) {
    int64_t* own = &offsets[i * each];
    if (!add_offsets(lookup, i * indices.stride(0).value(), indices.stride(1).value(), each, own, own))
      fail(ErrorKind::index, "an index lies outside {}", table);
  }
  const int64_t size = size_of(table.dtype());
  const int64_t width = table.size(1).value();
  for (int64_t i = 0; i < bags; ++i) {
    sum_rows({.out = out.data() + i * width * size,
              .width = width,
              .source = table.data(),
              .scale = size,
              .terms = {&offsets[i * each], true},
              .count = each,
              .known_terms = (bags - i) * each,
              .ahead = rows_ahead(width * size)},
             table.dtype());
  }
}

}  // namespace primref::cpu
