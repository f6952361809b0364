// Workarounds for the ops that index, where a target lacks masks, precise sums or in-place writes.
//
//   before   index_put_(x[8], [mask], v[])          (the target takes no masks)
//   after    copy_(x, where(mask, v, x))
#include <primref/internal/named_ops.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>
#include <primref/refs/bag_call.h>
#include <primref/refs/coordinates.h>

#include "strategies.h"

namespace primref {
namespace {

/// `self[..., mask, ...] = values` as `where`, which works if the values don't vary with the selected position.
bool put_by_where(Builder& b, const Tensor& self, const Tensors& indices, Tensor values, bool accumulate) {
  const auto is_present = [](const Tensor& entry) { return static_cast<bool>(entry); };
  if (llvm::count_if(indices, is_present) != 1 || is_expanded(self)) return false;
  const int64_t first = llvm::find_if(indices, is_present) - indices.begin();
  const Tensor& mask = indices[first];
  const int64_t after = mask.rank() == 0 ? 0 : self.rank() - first - mask.rank();
  if (is_masked_fill(indices, values, accumulate)) values = checked_cast(b, view(b, values, {}), self.dtype());
  if (values.rank() > after) {
    Shape shape = values.shape();
    if (!same(shape[values.rank() - after - 1], 1)) return false;
    shape.insert(shape.end() - after, mask.rank() - 1, 1);
    values = view(b, values, shape);
  }
  Shape shape = mask.shape();
  shape.append(after, 1);
  const Tensor condition = view(b, cast(b, mask, DType::boolean), shape);
  copy_(b, self, where(b, condition, accumulate ? add(b, self, values) : values, self));
  return true;
}

/// Widens only the elements that are touched. Duplicate indices agree on one slot of a float32 buffer, and sum there.
void widen_touched(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values,
                   const IndexPlan& plan) {
  Shape table;
  Tensors positions;
  for (const IndexPlan::Axis& axis : plan.axes) {
    table.push_back(self.size(axis.dim));
    positions.push_back(axis.index);
  }
  const Size count = product(plan.block);
  const DType dtype = index_dtype_like(positions.front(), count);
  const Tensor places = empty(b, table, dtype);
  index_put_(b, places, positions, view(b, arange(b, count, dtype), plan.block));
  const Tensors slots = only_at(plan.block_start, index(b, places, positions));

  Shape flat;
  for (const int64_t dim : plan.kept) flat.push_back(self.size(dim));
  const Tensor sums =
      reshape(b, cast(b, index(b, self, indices), DType::float32), with_new_dim(flat, plan.block_start, count));
  index_put_(b, sums, slots, cast(b, values, DType::float32), Accumulate::yes);
  index_put_(b, self, indices, cast(b, index(b, sums, slots), self.dtype()));
}

void remove_masks(Call& call) {
  Builder& b = call.builder;
  const auto self = call.self();
  const auto indices = call.arg<Tensors>("indices");
  if (!call.op.mutates()) {
    call.results = {index_by_positions(b, self, indices)};
  } else if (!put_by_where(b, self, indices, call.arg<Tensor>("values"), call.arg<bool>("accumulate"))) {
    index_put_by_positions(b, self, indices, call.arg<Tensor>("values"), call.arg<bool>("accumulate"));
  }
}

void widen_sum(Call& call) {
  Builder& b = call.builder;
  const auto self = call.self();
  if (&call.op == &aten().index_put_ && !has_mask(call.arg<Tensors>("indices"))) {
    const auto indices = call.arg<Tensors>("indices");
    const IndexPlan plan = IndexPlan::of(self, indices);
    const double touched = product(plan.shape).typical();
    if (touched > 0 && 4 * touched < self.numel().typical())
      return widen_touched(b, self, indices, call.arg<Tensor>("values"), plan);
  }
  Args args = call.args;
  for (size_t i = 0; i < args.size(); ++i) {
    const auto* tensor = args[i].get_if<Tensor>();
    const bool is_term = args[i].get_if<Scalar>() && call.op.signature.parameters[i].type == Parameter::Type::scalar;
    if (is_term) args[i] = args[i].get<Scalar>().cast_to(self.dtype());
    if (tensor != nullptr && tensor->dtype() == self.dtype()) args[i] = cast(b, *tensor, DType::float32);
  }
  copy_(b, self, b.call(call.op, std::move(args)).front().tensor());
}

void scatter_by_index_put(Call& call) {
  Builder& b = call.builder;
  const auto self = call.self();
  const auto positions = call.arg<Tensor>("index");
  const bool include_self = call.arg<bool>("include_self");
  if (same(positions.numel(), 0)) return;
  const auto [window, indices] = select_along(b, self, call.arg<int64_t>("dim"), positions);
  const Tensor terms = corner(b, call.arg<Tensor>("src"), positions.rank() == 0 ? Shape{1} : positions.shape());
  if (!include_self) index_put_(b, window, indices, scalar_tensor(b, 0, self.dtype()));
  index_put_(b, window, indices, terms, Accumulate::yes);
  if (parse_reduction(call.arg<std::string_view>("reduce")) == Reduction::sum) return;

  const DType dtype = index_dtype_like(positions, positions.numel() + 1);
  const Tensor counts = empty(b, window.shape(), dtype);
  index_put_(b, counts, indices, scalar_tensor(b, include_self ? 1 : 0, dtype));
  index_put_(b, counts, indices, scalar_tensor(b, 1, dtype), Accumulate::yes);
  const Tensor sums = index(b, window, indices);
  const Tensor count = index(b, counts, indices);
  const Tensor means = is_exact(self.dtype()) ? floor_divide(b, sums, count) : div(b, sums, count);
  index_put_(b, window, indices, cast(b, means, self.dtype()));
}

void scatter_by_position(Call& call) {
  Builder& b = call.builder;
  const auto self = call.self();
  const DType dtype = surely(self.numel() <= INT32_MAX) ? DType::int32 : DType::int64;
  Args args(call.args.begin() + 1, call.args.end());
  args.front() = view(b, arange(b, self.numel(), dtype), self.shape());
  const Tensors positions{b.call(*call.op.writes_through_view, args).front().tensor()};
  const Tensor written = b("index_put", {flatten(b, self), positions, cast(b, call.arg<Tensor>("src"), self.dtype())});
  call.results = {reshape(b, written, self.shape())};
}

void scatter_by_address(Call& call) {
  Builder& b = call.builder;
  const Tensor result = call.result();
  const Tensor self = is_expanded(call.self()) ? clone(b, call.self()) : call.self();
  const Size extent = choose(self.numel() == 0, 0, self.offset() + self.span());
  const Tensor memory = b("as_strided", {self, Shape{extent}, Shape{1}, 0});
  const Size offset = call.arg<std::optional<Size>>("storage_offset").value_or(result.offset());
  const Tensor addresses =
      b("as_strided", {arange(b, extent, DType::int64), call.named("size"), call.named("stride"), offset});
  const Tensor written = b("index_put", {memory, Tensors{addresses}, cast(b, call.arg<Tensor>("src"), self.dtype())});
  call.results = {b("as_strided", {written, result.shape(), result.strides(), result.offset()})};
}

}  // namespace

Stage without_masks(const Problem& p) {
  const bool applies = p.is_general_indexing() && has_mask(p.call.arg<Tensors>("indices"));
  return applies && p.obstacle != Obstacle::half_sum ? Stage(remove_masks) : Stage();
}

Stage widened_sum(const Problem& p) {
  return p.obstacle == Obstacle::half_sum && p.op.form == Op::Form::defined && p.op.mutates() ? Stage(widen_sum)
                                                                                              : Stage();
}

Stage by_index_put(const Problem& p) {
  if (!p.op_is_refused() || !p.is(aten().scatter_reduce_)) return {};
  const Reduction reduction = parse_reduction(p.call.arg<std::string_view>("reduce"));
  return reduction == Reduction::sum || reduction == Reduction::mean ? Stage(scatter_by_index_put) : Stage();
}

/// The op's own rule would write through the view, and functionalization would bring the op back.
Stage by_indexed_write(const Problem& p) {
  if (!p.op_is_refused() || !stands_for_write(p.op) || p.target.mutation) return {};
  return p.op.uses_addresses ? scatter_by_address : scatter_by_position;
}

Stage by_inner_bags(const Problem& p) {
  static const Op& inner = builtin_ops().at("_embedding_bag");
  static const std::vector<const Op*> kOuter = builtin_ops().matching("embedding_bag");
  if (p.obstacle != Obstacle::op || !llvm::is_contained(kOuter, &p.op) || !p.target.lists(inner)) return {};
  const BagCall bag(p.call);
  if ((bag.padding && !bag.padding->is_concrete()) ||
      (p.call.arg<bool>("include_last_offset") && bag.mode == BagCall::Mode::sum))
    return {};
  Args args = p.call.args;
  args.resize(inner.signature.parameters.size());
  args.back() = bag.padding.value_or(-1);
  return [args](Builder& b) { return b.call(inner, args); };
}

}  // namespace primref
