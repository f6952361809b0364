// `index` and `index_put_`, which carry the whole indexing family, and `nonzero`, which turns a mask into indices.
#include <primref/core/elements.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>

#include "by_address.h"
#include "pointwise_math.h"

namespace primref {
namespace {

/// Visits each position of `self[indices]` in row-major order, with the position in self that it stands for.
void for_each_selected(const Tensor& self, const Tensors& indices, llvm::function_ref<void(Position, Position)> visit) {
  const IndexPlan plan = IndexPlan::of(self, indices);
  const int64_t block_rank = std::ssize(plan.block);
  std::vector<Elements> lists;
  for (const IndexPlan::Axis& axis : plan.axes) lists.emplace_back(axis.index);
  Ints in_self(self.rank());
  for_each_position(plan.shape, [&](Position at) {
    for (int64_t i = 0; i < std::ssize(plan.kept); ++i)
      in_self[plan.kept[i]] = at[i < plan.block_start ? i : i + block_rank];
    for (size_t i = 0; i < lists.size(); ++i) {
      const int64_t dim = plan.axes[i].dim;
      const auto position = lists[i].get<int64_t>(at.slice(plan.block_start, block_rank));
      in_self[dim] = position < 0 ? position + self.size(dim).value() : position;
    }
    visit(at, in_self);
  });
}

Tensor index_loop(Builder& b, const Result& out, const Tensor& self, const Tensors& indices) {
  if (has_mask(indices)) return index_by_positions(b, self, indices);
  const Elements source(self);
  const Elements result(out);
  for_each_selected(self, indices, [&](Position at, Position in_self) { result.assign(at, source, in_self); });
  return out;
}

void index_put_loop(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  if (has_mask(indices)) return index_put_by_positions(b, self, indices, values, accumulate);
  const Elements targets(self);
  const Elements source(values);
  if (!accumulate) {
    return for_each_selected(self, indices,
                             [&](Position at, Position in_self) { targets.assign(in_self, source, at); });
  }
  with_wide_type(self.dtype(), [&]<class T>(T) {
    ByAddress<T> totals;
    for_each_selected(self, indices, [&](Position at, Position in_self) {
      T& total = totals.insert({targets.at(in_self), targets.get<T>(in_self)}).first->second;
      total = math::rounded(math::plus(total, source.get<T>(at)), accumulator(self.dtype()));
    });
    for (const auto& [target, total] : totals) store(target, self.dtype(), total);
  });
}

Tensor nonzero_meta(Checker& m, const Tensor& self) {
  return positions_result(m.unknown_count(self.numel()), self.rank());
}

Tensor nonzero_loop(const Tensor& self) {
  std::vector<Ints> found;
  const Elements source(self);
  for_each_position(self.shape(), [&](Position at) {
    if (source.get<bool>(at)) found.emplace_back(at.begin(), at.end());
  });
  Tensor out = positions_result(std::ssize(found), self.rank());
  *out.storage() = Storage::on_host(out.bytes_needed());
  const Elements result(out);
  for_each_position(out.shape(), [&](Position at) { result.set(at, found[at[0]][at[1]]); });
  return out;
}

/// The same selection without masks.
Selection by_positions(Builder& b, const Tensor& self, const Tensors& indices) {
  Tensors lists;
  for (const Tensor& entry : indices) {
    if (!entry || !is_mask(entry.dtype())) {
      lists.push_back(entry);
    } else if (entry.rank() > 0) {
      const Tensor positions = nonzero(b, entry);
      for (int64_t dim = 0; dim < entry.rank(); ++dim) lists.push_back(select(b, positions, 1, dim));
    }
  }
  if (std::ssize(lists) <= self.rank()) return {self, lists};

  // Entries past the last dim select nothing, but they shape the block and bring it to the front.
  Shape block;
  for (const Tensor& list : lists) block = list ? try_broadcast(block, list.shape()).first : block;
  for (Tensor& list : lists) list = list ? expand(b, list, block) : list;
  Ints order = iota(self.rank());
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) { return static_cast<bool>(lists[dim]); });
  lists.resize(self.rank());
  llvm::erase_if(lists, std::logical_not());
  return {permute(b, self, order), lists};
}

const Tensor& first_present(const Tensors& indices) {
  return *llvm::find_if(indices, [](const Tensor& entry) { return static_cast<bool>(entry); });
}

Tensor index_meta(Checker& m, const Tensor& self, const Tensors& indices) {
  const IndexPlan plan(m, self, indices);
  plan.require_in_range(m, self);
  return Tensor::fresh(self.dtype(), plan.shape, plan.result_strides(self));
}

ValueRange range_of_index_put(const RangeQuery& q) {
  if (!unpack<bool>(q.args[3])) return among_operands(q);
  const auto indices = unpack<Tensors>(q.args[1]);
  if (has_mask(indices)) return {};
  return q.operand(0) + sum_of(q.operand(2), product(IndexPlan::of(q.args[0].tensor(), indices).block));
}

ValueRange range_of_nonzero(const RangeQuery& q) {
  Size longest = 0;
  for (const Size& size : q.args[0].tensor().shape()) longest = max(longest, size);
  return {0, longest - 1};
}

}  // namespace

Tensor positions_result(const Size& count, int64_t rank) {
  const Shape shape{count, rank};
  return Tensor::fresh(DType::int64, shape, dense_strides(shape, {1, 0}));
}

bool is_masked_fill(const Tensors& indices, const Tensor& values, bool accumulate) {
  return !accumulate && same(values.numel(), 1) && has_mask(indices) &&
         llvm::count_if(indices, [](const Tensor& entry) { return static_cast<bool>(entry); }) == 1;
}

void check_index_put(Checker& m, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  if (is_masked_fill(indices, values, accumulate)) {
    const Tensor& mask = first_present(indices);
    if (mask.rank() > 0 || std::ssize(indices) > self.rank()) IndexPlan(m, self, indices);
    m.require(mask.dtype() == DType::boolean, "a mask that places a single value must be bool, not {}", mask);
    require_overlap(m, Overlap::identical, self, "the mask", mask);
    return m.may_refuse_data();
  }
  const IndexPlan plan(m, self, indices);
  m.require(broadcasts_to(values.shape(), plan.shape), "values {} does not broadcast to the selected shape {}", values,
            plan.shape);
  require_same_dtype(self, "values", values);
  if (accumulate) check_reduction(m, Reduction::sum, self.dtype());
  require_overlap(m, Overlap::refused, self, "values", values);
  for (const Tensor& entry : indices) require_overlap(m, Overlap::refused, self, "the index", entry);
  plan.require_in_range(m, self);
}

Tensor index_by_positions(Builder& b, const Tensor& self, const Tensors& indices) {
  const auto [window, lists] = by_positions(b, self, indices);
  return index(b, window, lists);
}

void index_put_by_positions(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values,
                            bool accumulate) {
  const bool fills = is_masked_fill(indices, values, accumulate);
  const Tensor source = fills ? checked_cast(b, view(b, values, {}), self.dtype()) : values;
  const Tensor& first = first_present(indices);
  const auto [window, lists] = fills && first.rank() == 0 ? by_positions(b, unsqueeze(b, self, 0), {flatten(b, first)})
                                                          : by_positions(b, self, indices);
  index_put_(b, window, lists, source, static_cast<Accumulate>(accumulate));
}

void define_indexing(Registry& ops) {
  const Op& read = ops.add({
      .signature = "index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
      .doc = "NumPy's advanced indexing: the indices broadcast, and each picks positions along its dim.",
      .indices = kAdvancedIndices,
      .meta = index_meta,
      .loop = index_loop,
      .kind = OpKind::move,
  });
  add_out_form(ops, read, "Tensor_out");

  Op& write = ops.add({
      .signature = "index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
      .doc = "Writes or adds `values` to the elements that `index` would read.",
      .indices = kAdvancedIndices,
      .meta = check_index_put,
      .loop = index_put_loop,
      .range = range_of_index_put,
      .is_additive = true,
  });
  add_out_form(ops, add_functional_form(ops, write, preserving_result), "out", kOutComesLast);

  const Op& positions = ops.add({
      .signature = "nonzero(Tensor self) -> Tensor",
      .doc = "The position of each element that is not zero, one a row, in row-major order.",
      .meta = nonzero_meta,
      .loop = nonzero_loop,
      .range = range_of_nonzero,
      .gives_positions = true,
  });
  add_out_form(ops, positions, "out");
}

}  // namespace primref
