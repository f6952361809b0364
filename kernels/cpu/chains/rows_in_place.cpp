#include "rows_in_place.h"

#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>

#include "indexing/transfer.h"
#include "kernels.h"
#include "simd/rows.h"
#include "support/block_cache.h"

namespace primref::cpu {
namespace {

/// These sums are carried in float32, which would lose more in a longer one than eager PyTorch does.
constexpr int64_t kLargestBag = 128;

/// The step that makes an operand, if it is a call of `op` and nothing else reads it.
Chain::Step* made_only_for(Chain& chain, Readers readers, const Chain::Operand& operand, const Op& op) {
  if (!operand.step || readers[*operand.step] != 1) return nullptr;
  return chain.steps[*operand.step].op == &op ? &chain.steps[*operand.step] : nullptr;
}

/// The gather that makes an operand, if it picks whole contiguous rows by one index.
Chain::Step* gather_of(Chain& chain, Readers readers, const Chain::Operand& operand) {
  Chain::Step* gather = made_only_for(chain, readers, operand, aten().index);
  if (gather == nullptr || gather->operands.size() != 1 || gather->operands.front().indexed_dim != 0) return nullptr;
  const Tensor& table = gather->args[0].tensor();
  const Tensor row = table.view(to_shape(Sizes(table.shape()).drop_front()),
                                to_shape(Sizes(table.strides()).drop_front()), table.offset());
  return is_contiguous(row) ? gather : nullptr;
}

Tensor take_over(Chain::Step& reader, Chain::Step& gather) {
  reader.operands = std::exchange(gather.operands, {});
  return gather.args[0].tensor();
}

Tensor join_bag_sum(Chain& chain, Readers readers, Chain::Step& sum) {
  Chain::Step* gather = gather_of(chain, readers, sum.operands.front());
  if (gather == nullptr || unpack<Ints>(sum.args[1]) != Ints{1}) return {};
  const Ints& bag = gather->operands.front().row_shape;
  const bool has_bags = bag.size() == 1 && bag[0] <= kLargestBag && sum.operands.front().row_shape == gather->row_shape;
  const bool suits = gather->dtype == sum.dtype && is_floating(sum.dtype) && has_arithmetic(sum.dtype) &&
                     (&sum != &chain.steps.back() || is_contiguous(chain.result));
  return has_bags && suits ? take_over(sum, *gather) : Tensor();
}

/// Whether a multiplication has a float32 factor for each row, or for each position of a row's first dim.
bool scales_groups(const Chain& chain, const Chain::Step& mul, const Chain::Operand& factors) {
  const DType dtype = factors.step ? chain.steps[*factors.step].dtype : factors.tensor.dtype();
  return dtype == DType::float32 && mul.row_bytes() >= kCacheLine &&
         llvm::all_of(llvm::drop_begin(factors.row_shape), [](int64_t size) { return size == 1; }) &&
         mul.row_bytes() / factors.row_shape[0] >= kSmallestVector;
}

Tensor join_scatter(Chain& chain, Readers readers, Chain::Step& scatter) {
  const auto picks_one_row = [](const Chain::Step* gather) {
    return gather != nullptr && gather->operands.front().row_shape.empty();
  };
  if (Chain::Step* gather = gather_of(chain, readers, scatter.operands.front()); picks_one_row(gather))
    return take_over(scatter, *gather);

  Chain::Step* mul = made_only_for(chain, readers, scatter.operands.front(), aten().mul.tensor);
  if (mul == nullptr || mul->operands.size() != 2 || combine_of(*scatter.op, scatter.args) != Combine::sum ||
      !is_contiguous(chain.result))
    return {};
  for (const size_t side : {0, 1}) {
    Chain::Step* gather = gather_of(chain, readers, mul->operands[side]);
    const Chain::Operand factors = mul->operands[1 - side];
    if (!picks_one_row(gather) || gather->dtype != DType::float32 || gather->row_bytes() != mul->row_bytes() ||
        !scales_groups(chain, *mul, factors))
      continue;
    Tensor table = take_over(scatter, *gather);
    scatter.operands.push_back(factors);
    mul->operands.clear();
    return table;
  }
  return {};
}

}  // namespace

Tensor take_over_gather(Chain& chain, Readers readers, size_t step) {
  Chain::Step& reader = chain.steps[step];
  if (reader.kind == Chain::Kind::scatter) return join_scatter(chain, readers, reader);
  return reader.op == &aten().sum ? join_bag_sum(chain, readers, reader) : Tensor();
}

void find_rows(int64_t* offsets, const Tensor& table, const Tensor& indices) {
  const Lookup lookup{pointer_to(indices), table.size(0).value(), table.stride(0).value(), true};
  const int64_t count = indices.numel().value();
  const bool is_one_line = is_contiguous(indices) || indices.rank() == 1;
  const int64_t each = is_one_line ? count : indices.size(1).value();
  const int64_t step = is_contiguous(indices) ? 1 : indices.strides().back().value();
  std::fill_n(offsets, count, 0);
  for (int64_t i = 0; i < count / each; ++i) {
    if (!add_offsets(lookup, i * indices.stride(0).value(), step, each, offsets + i * each, offsets + i * each))
      fail(ErrorKind::index, "an index lies outside {}", table);
  }
}

void sum_bags(const Tensor& out, const Tensor& table, const Tensor& indices) {
  const int64_t bags = indices.size(0).value();
  const int64_t each = indices.size(1).value();
  const Scratch<int64_t> offsets(bags * each);
  find_rows(offsets.data(), table, indices);
  const int64_t size = size_of(table.dtype());
  const int64_t width = out.numel().value() / bags;
  for (int64_t i = 0; i < bags; ++i) {
    sum_rows({.out = out.data() + i * width * size,
              .width = width,
              .source = table.data(),
              .scale = size,
              .terms = {&offsets[i * each], true},
              .count = each,
              .known_terms = (bags - i) * each,
              .ahead = rows_ahead(width * size, 1)},
             table.dtype());
  }
}

}  // namespace primref::cpu
