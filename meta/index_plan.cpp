#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>
#include <primref/meta/layout.h>

namespace primref {
namespace {

constexpr ErrorKind kIndexError = ErrorKind::index;

bool is_mask_entry(const Tensor& index) { return index && is_mask(index.dtype()); }

/// A mask stands for lists of the positions of its true elements, and so for one more last dim of the block.
void add_mask_dim(Checker& m, Shape& block, const Size& most_true) {
  m.may_refuse_data();
  if (block.empty()) block.push_back(1);
  Size& last = block.back();
  if (possibly(last == 1)) last = m.unknown_count(same(last, 1) ? most_true : max(most_true, last));
}

}  // namespace

bool has_mask(const Tensors& indices) { return llvm::any_of(indices, is_mask_entry); }

IndexPlan::IndexPlan(Checker& m, const Tensor& self, const Tensors& indices) {
  int64_t dim = 0;
  Size most_true = 0;
  const auto refuse_count = [&] {
    fail(kIndexError, "the indices {} cover more dims than {} has", Value(indices), self);
  };
  for (size_t entry = 0; entry < indices.size(); ++entry) {
    const Tensor& index = indices[entry];
    if (index) m.require_index_dtype(index, kIndexError);
    const int64_t covered = is_mask_entry(index) ? index.rank() : 1;
    if (std::ssize(indices) > self.rank() || (is_mask_entry(index) && dim + covered > self.rank())) refuse_count();
    if (is_mask_entry(index)) {
      m.require(kIndexError, equal_sizes(index.shape(), Sizes(self.shape()).slice(dim, covered)),
                "the mask {} does not match {} from dim {} on", index, self, dim);
      for (int64_t i = 0; i < covered; ++i) axes.push_back({dim + i, Tensor(), entry});
      if (covered > 0) most_true = max(most_true, index.numel());
      has_mask = true;
    } else if (index) {
      auto [wider, possible] = try_broadcast(block, index.shape(), m.asserted);
      m.require(kIndexError, possible, "the index {} does not broadcast with the shape {} of those before it", index,
                block);
      block = std::move(wider);
      axes.push_back({dim, index, entry});
    }
    dim += covered;
  }
  if (axes.empty()) fail(kIndexError, "the indices {} select along no dim", Value(indices));
  if (llvm::any_of(axes, [](const Axis& axis) { return !axis.index; })) add_mask_dim(m, block, most_true);

  const bool are_adjacent = axes.back().dim - axes.front().dim + 1 == std::ssize(axes);
  // A mask can push later entries past the last dim. PyTorch drops them if the indices are not adjacent.
  if (dim > self.rank() && are_adjacent) refuse_count();
  llvm::erase_if(axes, [&](const Axis& axis) { return axis.dim >= self.rank(); });
  block_start = are_adjacent ? axes.front().dim : 0;
  for (dim = 0; dim < self.rank(); ++dim) {
    if (llvm::none_of(axes, [&](const Axis& axis) { return axis.dim == dim; })) kept.push_back(dim);
  }
  for (const int64_t kept_dim : kept) shape.push_back(self.size(kept_dim));
  shape.insert(shape.begin() + block_start, block.begin(), block.end());
}

IndexPlan IndexPlan::of(const Tensor& self, const Tensors& indices) {
  const IndexArgument any{"indices", {DType::int32, DType::int64, DType::boolean, DType::uint8}};
  Checker checked(any, {});
  return {checked, self, indices};
}

Shape IndexPlan::strides_of_self(const Tensor& self) const {
  Shape strides;
  for (const int64_t dim : kept) strides.push_back(self.stride(dim));
  strides.insert(strides.begin() + block_start, block.size(), 0);
  return strides;
}

Shape IndexPlan::strides_of_index(const Tensor& index) const {
  Shape strides = broadcast_strides(index, block);
  strides.insert(strides.begin(), block_start, 0);
  strides.resize(shape.size(), 0);
  return strides;
}

Shape IndexPlan::result_strides(const Tensor& self) const {
  if (shape.size() < 2) return contiguous_strides(shape);
  llvm::SmallVector<Shape, 3> operands{strides_of_self(self)};
  for (const Axis& axis : axes) {
    // PyTorch lays the result out after it has stretched each index, widened int32 to int64 and reshaped it.
    Tensor index = axis.index ? axis.index : Tensor::fresh(DType::int64, block.back());
    index = index.view(block, broadcast_strides(index, block), 0);
    if (index.dtype() == DType::int32) index = index.view(block, strides_like(index), 0);
    Shape padded(shape.size(), 1);
    llvm::copy(block, padded.begin() + block_start);
    if (const auto strides = view_strides(index, padded)) {
      operands.push_back(broadcast_strides(index.view(padded, *strides, 0), shape));
    }
  }
  return strides_following(shape, operands);
}

void IndexPlan::require_in_range(Checker& m, const Tensor& self) const {
  // With a mask, whether anything is moved depends on data. The call is checked again once masks are positions.
  if (has_mask) return m.may_refuse_data();
  for (const Axis& axis : axes) {
    m.require(kIndexError, self.size(axis.dim) > 0 || product(block) == 0,
              "dim {} of {} is empty, so no index can point into it", axis.dim, self);
    m.require_in_range(axis.index, self, axis.dim, product(shape) > 0, axis.entry);
  }
}

}  // namespace primref
