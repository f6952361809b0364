// Indexing on the leading dims, with indices of one shape and one dtype.
#include <primref/internal/named_ops.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>

#include "explicit_builder.h"

namespace primref {
namespace {

/// The same selection, with the indexed dims of self and the block of the result in front.
struct Leading {
  Leading(ExplicitBuilder& b, const Call& call) : plan(IndexPlan::of(call.args[0].tensor(), call.arg<Tensors>(1))) {
    DType dtype = DType::int32;
    for (const IndexPlan::Axis& axis : plan.axes) dtype = promote(dtype, axis.index.dtype());
    for (const IndexPlan::Axis& axis : plan.axes) {
      order_of_self.push_back(axis.dim);
      indices.push_back(b.stretched(cast(b, axis.index, dtype), plan.block));
    }
    order_of_self.append(plan.kept);
    order_of_values = iota(std::ssize(plan.shape));
    auto* block = order_of_values.begin() + plan.block_start;
    std::rotate(order_of_values.begin(), block, block + plan.block.size());
  }

  IndexPlan plan;
  Tensors indices;
  Ints order_of_self;
  Ints order_of_values;
};

Results restate_index(ExplicitBuilder& b, const Call& call) {
  const Leading leading(b, call);
  const Tensor picked =
      b.emit_one(call.op, {permute(b, call.args[0].tensor(), leading.order_of_self), leading.indices});
  return {permute(b, picked, inverse_permutation(leading.order_of_values))};
}

Results restate_index_put(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.args[0].tensor();
  const Leading leading(b, call);
  if (same(product(leading.plan.shape), 0)) return {self};
  const Tensor values = permute(b, b.stretched(call.arg<Tensor>(2), leading.plan.shape), leading.order_of_values);
  const Tensor written =
      b.emit_one(call.op, {permute(b, self, leading.order_of_self), leading.indices, values, call.arg<bool>(3)});
  return {permute(b, written, inverse_permutation(leading.order_of_self))};
}

Results restate_scatter_reduce(ExplicitBuilder& b, const Call& call) {
  if (same(call.arg<Tensor>(2).numel(), 0)) return {call.args[0]};
  Tensor self = at_least_1d(b, call.args[0].tensor());
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), self);
  const Tensor index = at_least_1d(b, call.arg<Tensor>(2));
  const Tensor source = view(b, corner(b, at_least_1d(b, call.arg<Tensor>(3)), index.shape()), index.shape());
  const Reduction reduction = parse_reduction(call.arg<std::string_view>(4));
  bool includes_self = call.arg<bool>(5);
  if (!includes_self && reduction != Reduction::mean) {
    // Each target starts from a value that leaves its result as it is. For an extreme, any of its own terms does.
    Tensors places;
    for (int64_t d = 0; d < index.rank(); ++d)
      places.push_back(d == dim ? index : along_dim(b, arange(b, index.size(d), index.dtype()), d, index.rank()));
    const bool is_extreme = reduction == Reduction::amax || reduction == Reduction::amin;
    const Tensor start = is_extreme ? source : scalar_tensor(b, reduction == Reduction::prod ? 1 : 0, self.dtype());
    self = b.call(aten().index_put, {self, places, start}).front().tensor();
    includes_self = true;
  }
  const Tensor result = b.emit_one(call.op, {self, dim, index, source, describe(reduction), includes_self});
  return {view(b, result, call.args[0].tensor().shape())};
}

Results restate_nonzero(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.args[0].tensor();
  if (same(self.numel(), 0)) return {full(b, Shape{0, self.rank()}, 0, DType::int64)};
  const Tensor positions = b.emit_one(call.op, {at_least_1d(b, cast(b, self, DType::boolean))});
  return {self.rank() > 0 ? positions : full(b, Shape{positions.size(0), 0}, 0, DType::int64)};
}

}  // namespace

Restatement indexing_restatement(const Op& op) {
  const NamedOps& ops = aten();
  static const llvm::DenseMap<const Op*, Restatement> kAll{
      {&ops.index, restate_index},
      {&ops.index_put, restate_index_put},
      {&ops.scatter_reduce, restate_scatter_reduce},
      {&ops.nonzero, restate_nonzero},
  };
  return kAll.lookup(&op);
}

}  // namespace primref
