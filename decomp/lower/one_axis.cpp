// General indexing for a target that gathers and scatters along one dim only.
//
//   before   y = index(x[4, 5, 8], [i, j])
//   after    y = index_select(view(x, [20, 8]), 0, i * 5 + j)
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>

#include "strategies.h"

namespace primref {
namespace {

/// How self is arranged for the one-axis op.
struct Arrangement {
  /// The permutations of self's dims, and of the dims of `self[indices]`.
  Ints table_order;
  Ints moved_order;
  Shape table;
  Shape moved;
  int64_t dim = 0;
  /// The number of elements that one index selects, if each element needs a linear index of its own.
  Size spread = 1;
};

/// Three ways to merge the indexed dims, in order of preference: in place, as the rows of a matrix, or into a vector.
std::array<Arrangement, 3> arrangements(const Tensor& self, const IndexPlan& plan) {
  Size extent = 1;
  Ints in_front;
  for (const IndexPlan::Axis& axis : plan.axes) {
    extent *= self.size(axis.dim);
    in_front.push_back(axis.dim);
  }
  in_front.append(plan.kept);
  Shape kept;
  for (const int64_t dim : plan.kept) kept.push_back(self.size(dim));
  const Size count = product(plan.block);
  const Size width = product(kept);
  const Ints as_it_is = iota(std::ssize(plan.shape));
  Ints block_first = as_it_is;
  std::rotate(block_first.begin(), block_first.begin() + plan.block_start,
              block_first.begin() + plan.block_start + plan.block.size());
  const int64_t start = plan.block_start;
  return {{{start > 0 ? iota(self.rank()) : in_front, as_it_is, with_new_dim(kept, start, extent),
            with_new_dim(kept, start, count), start},
           {in_front, block_first, {extent, width}, {count, width}},
           {in_front, block_first, {extent * width}, {count * width}, 0, width}}};
}

/// The arguments of the one-axis op. That op may be `index` or `index_put_`, if the original call only exceeds their
/// limits.
Args args_along(const Op& op, const Tensor& table, int64_t dim, const Tensor& index, const Tensor& values, bool adds) {
  Args args = op.takes_index_list() ? Args{table, only_at(dim, index)} : Args{table, dim, index};
  if (op.mutates()) args.emplace_back(values);
  if (op.mutates() && op.takes_index_list()) args.emplace_back(adds);
  return args;
}

bool is_taken(const Target& target, const Op& op, const Arrangement& how, DType dtype, bool adds) {
  if (!target.lists(op) || (op.indices.dtypes & target.index_dtypes).empty()) return false;
  const Tensor index = Tensor::fresh(DType::int32, op.indexes_elements ? how.moved : Shape{how.moved[how.dim]});
  Args args = args_along(op, Tensor::fresh(dtype, how.table), how.dim, index, Tensor::fresh(dtype, how.moved), adds);
  op.signature.complete(args, false);
  return std::ssize(how.table) <= target.max_rank && !target.excess(op, args);
}

bool accumulates(const Call& call) { return call.op.mutates() && call.arg<bool>("accumulate"); }

class OneAxis {
 public:
  OneAxis(const Op& op, Arrangement how, DType index_dtype, std::vector<bool> may_be_negative)
      : op_(op), how_(std::move(how)), index_dtype_(index_dtype), may_be_negative_(std::move(may_be_negative)) {}

  void operator()(Call& call) const {
    Builder& b = call.builder;
    const auto self = call.self();
    const IndexPlan plan = IndexPlan::of(self, call.arg<Tensors>("indices"));
    if (same(product(plan.shape), 0)) {
      if (!call.op.mutates()) call.results = {full(b, plan.shape, 0, self.dtype())};
      return;
    }
    if (call.op.mutates() && is_expanded(self))
      fail(ErrorKind::unsupported, "a write to the expanded {} has no form along one dim", self);
    const Tensor arranged = permute(b, self, how_.table_order);
    const Tensor table = reshape(b, arranged, how_.table);
    Tensor index = linear_index(b, self, plan);
    if (op_.indexes_elements) index = expand(b, along_dim(b, index, how_.dim, table.rank()), how_.moved);

    if (!call.op.mutates()) {
      Shape shape;
      for (const int64_t dim : how_.moved_order) shape.push_back(plan.shape[dim]);
      const Tensor moved = b.call(op_, args_along(op_, table, how_.dim, index, {}, false)).front().tensor();
      call.results = {permute(b, reshape(b, moved, shape), inverse_permutation(how_.moved_order))};
      return;
    }
    const Tensor values = permute(b, expand(b, call.arg<Tensor>("values"), plan.shape), how_.moved_order);
    b.call(op_, args_along(op_, table, how_.dim, index, reshape(b, values, how_.moved), accumulates(call)));
    if (!table.shares_storage(self)) copy_(b, arranged, view(b, table, arranged.shape()));
  }

 private:
  Tensor linear_index(Builder& b, const Tensor& self, const IndexPlan& plan) const {
    require(b, how_.table[how_.dim] <= integer_range(index_dtype_).high, "{} is too large for {} indices", self,
            index_dtype_);
    Tensor linear;
    for (size_t i = 0; i < plan.axes.size(); ++i) {
      const Size extent = self.size(plan.axes[i].dim);
      Tensor index = cast(b, plan.axes[i].index, index_dtype_);
      if (may_be_negative_[i]) index = where(b, lt(b, index, 0), add(b, index, extent), index);
      linear = linear ? add(b, mul(b, linear, extent), index) : index;
    }
    linear = flatten(b, expand(b, linear, plan.block));
    if (same(how_.spread, 1)) return linear;
    return flatten(b, add(b, mul(b, unsqueeze(b, linear, 1), how_.spread), arange(b, how_.spread, index_dtype_)));
  }

  const Op& op_;
  Arrangement how_;
  DType index_dtype_;
  std::vector<bool> may_be_negative_;
};

}  // namespace

Stage along_one_axis(const Problem& p) {
  if (!p.op_is_refused() || !p.is_general_indexing()) return {};
  const Call& call = p.call;
  const auto self = call.self();
  const IndexPlan plan = IndexPlan::of(self, call.arg<Tensors>("indices"));
  std::vector<bool> may_be_negative;
  bool has_wide_index = false;
  for (const IndexPlan::Axis& axis : plan.axes) {
    may_be_negative.push_back(!p.in_range && !p.facts.proves(axis.index, 0, INT64_MAX));
    has_wide_index = has_wide_index || axis.index.dtype() == DType::int64;
  }
  const NamedOps& ops = aten();
  const std::array candidates = !call.op.mutates()  ? std::array{&ops.index_select, &ops.gather, &ops.index}
                                : accumulates(call) ? std::array{&ops.index_add_, &ops.scatter_add_, &ops.index_put_}
                                                    : std::array{&ops.index_copy_, &ops.scatter_, &ops.index_put_};
  for (const Arrangement& how : arrangements(self, plan)) {
    for (const Op* candidate : candidates) {
      const Op& op = *candidate;
      if (!is_taken(p.target, op, how, self.dtype(), accumulates(call))) continue;
      const DTypeSet usable = op.indices.dtypes & p.target.index_dtypes;
      const bool wants_wide =
          has_wide_index || !usable.contains(DType::int32) || !surely(how.table[how.dim] <= INT32_MAX);
      return OneAxis(op, how, wants_wide && usable.contains(DType::int64) ? DType::int64 : DType::int32,
                     may_be_negative);
    }
  }
  return {};
}

}  // namespace primref
