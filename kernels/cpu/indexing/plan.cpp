#include "plan.h"

#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>

namespace primref::cpu {
namespace {

/// A shorter run does not repay the setting up of a batch.
constexpr int64_t kShortRun = 16;

Lookup lookup_of(const Tensor& index, const Tensor& table, int64_t dim, Negatives negatives) {
  return {.index = {index.data(), index.dtype() == DType::int64},
          .extent = table.size(dim).value(),
          .stride = table.stride(dim).value(),
          .wraps = negatives == Negatives::wrapped};
}

/// The step of an index that rises evenly, as one from `arange` does, and stays in range.
std::optional<int64_t> even_step(const Lookup& lookup, int64_t count, int64_t stride) {
  const int64_t first = lookup.index[0];
  const int64_t second = lookup.index[stride];
  if (second <= first || second >= lookup.extent) return std::nullopt;
  const int64_t step = second - first;
  if ((lookup.extent - 1 - first) / step < count - 1) return std::nullopt;
  for (int64_t i = 2; i < count; ++i) {
    if (lookup.index[i * stride] != first + i * step) return std::nullopt;
  }
  return step;
}

/// Turns an index that is one number, or rises evenly along one dim, into an offset and a stride of the table.
bool fold_into_strides(Walk& walk, const Lookup& lookup, size_t operand) {
  const auto varies = [&](const Dim& dim) { return dim.strides[operand] != 0; };
  const int64_t first = lookup.index[0];
  if (first < 0 || first >= lookup.extent || llvm::count_if(walk.dims, varies) > 1) return false;
  if (Dim* dim = llvm::find_if(walk.dims, varies); dim != walk.dims.end()) {
    const std::optional<int64_t> step = even_step(lookup, dim->size, dim->strides[operand]);
    if (!step) return false;
    dim->strides[Plan::kTable] += *step * lookup.stride;
  }
  walk.starts[Plan::kTable] += first * lookup.stride;
  walk.starts.erase(walk.starts.begin() + operand);
  for (Dim& dim : walk.dims) dim.strides.erase(dim.strides.begin() + operand);
  return true;
}

bool needs_no_index(const Dim& dim) { return keeps_apart(dim) && !moves_an_index(dim); }

/// A dim serves as the row if either side is laid out along it.
bool suits_row(const Dim& dim, llvm::ArrayRef<Lookup> lookups) {
  return dim.strides[Plan::kDense] == 1 ||
         llvm::all_of(lookups, [&](const Lookup& lookup) { return dim.strides[Plan::kTable] < lookup.stride; });
}

void lengthen_run(Walk& walk) {
  if (walk.dims.back().size >= kShortRun) return;
  const Dim* longest = std::ranges::max_element(walk.dims, {}, &Dim::size);
  const bool keeps_order =
      keeps_apart(*longest) || std::all_of(longest + 1, std::as_const(walk.dims).end(), keeps_apart);
  if (keeps_order) walk.make_innermost(longest - walk.dims.begin());
}

/// Takes a walk in the op's own order.
Plan arrange(const Tensor& table, const Tensor& dense, llvm::SmallVector<Lookup, 2> lookups, Walk walk) {
  if (walk.count() == 0) {
    walk.dims = {{0, walk.starts}, walk.unit_dim()};
    return {table.dtype(), nullptr, nullptr, 0, std::move(lookups), std::move(walk)};
  }
  walk.collapse();
  for (size_t i = lookups.size(); i-- > 0;) {
    if (fold_into_strides(walk, lookups[i], Plan::kFirstIndex + i)) lookups.erase(lookups.begin() + i);
  }

  Walk nest(walk.starts.size());
  nest.starts = walk.starts;
  llvm::copy_if(walk.dims, std::back_inserter(nest.dims), needs_no_index);
  nest.follow(Plan::kTable);
  nest.collapse();
  Dim row = !nest.dims.empty() && suits_row(nest.dims.back(), lookups) ? nest.dims.pop_back_val() : nest.unit_dim();
  llvm::copy_if(walk.dims, std::back_inserter(nest.dims), std::not_fn(needs_no_index));
  nest.collapse();
  nest.pad_to(1);
  lengthen_run(nest);
  nest.dims.push_back(std::move(row));
  return {table.dtype(), table.data(), dense.data(), table.span().value(), std::move(lookups), std::move(nest)};
}

}  // namespace

bool Plan::repeats_run() const { return std::none_of(walk.dims.begin(), &run(), moves_an_index); }

Plan Plan::advanced(const Tensor& table, const Tensors& indices, const Tensor& dense) {
  const IndexPlan geometry = IndexPlan::of(table, indices);
  llvm::SmallVector<Shape, 4> strides{geometry.strides_of_self(table), broadcast_strides(dense, geometry.shape)};
  llvm::SmallVector<Lookup, 2> lookups;
  for (const IndexPlan::Axis& axis : geometry.axes) {
    lookups.push_back(lookup_of(axis.index, table, axis.dim, Negatives::wrapped));
    strides.push_back(geometry.strides_of_index(axis.index));
  }
  Walk walk(strides.size());
  for (size_t dim = 0; dim < geometry.shape.size(); ++dim) {
    Dim& added = walk.dims.emplace_back(Dim{geometry.shape[dim].value(), {}});
    for (const Shape& operand : strides) added.strides.push_back(operand[dim].value());
  }
  return arrange(table, dense, std::move(lookups), std::move(walk));
}

Plan Plan::slices(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& dense) {
  dim = wrap_dim(dim, table);
  const int64_t index_rank = std::max<int64_t>(dense.rank() - table.rank() + 1, 0);
  Walk walk(3);
  for (int64_t d = 0; d < dense.rank(); ++d) {
    const bool is_indexed = d >= dim && d < dim + index_rank;
    const Size in_table = is_indexed ? 0 : table.stride(d < dim ? d : d + 1 - index_rank);
    const Size in_index = is_indexed ? index.stride(d - dim) : 0;
    walk.dims.push_back({dense.size(d).value(), {in_table.value(), dense.stride(d).value(), in_index.value()}});
  }
  return arrange(table, dense, {lookup_of(index, table, dim, Negatives::refused)}, std::move(walk));
}

Plan Plan::elements(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& dense) {
  dim = wrap_dim(dim, table);
  Walk walk(3);
  // An empty index may have any rank.
  if (same(index.numel(), 0)) return arrange(table, dense, {}, Walk::over(Shape{0}, {}));
  for (int64_t d = 0; d < index.rank(); ++d) {
    const int64_t in_table = d == dim ? 0 : table.stride(d).value();
    walk.dims.push_back({index.size(d).value(), {in_table, dense.stride(d).value(), index.stride(d).value()}});
  }
  return arrange(table, dense, {lookup_of(index, table, dim, Negatives::refused)}, std::move(walk));
}

}  // namespace primref::cpu
