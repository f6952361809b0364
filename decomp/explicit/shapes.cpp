// Views, copies, factories and asserts, with every dim and size spelled out.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

#include "explicit_builder.h"
#include "lower/operands.h"
#include "passes.h"

namespace primref {
namespace {

const Tensor& self_of(const Call& call) { return call.args[0].tensor(); }
const Tensor& planned(const Call& call) { return call.results.front().tensor(); }

Tensor packed(ExplicitBuilder& b, const Tensor& x) {
  return b.emit_one(aten().clone, {x, MemoryFormat::contiguous_format});
}

Results restate_view(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = self_of(call);
  const Shape& shape = planned(call).shape();
  if (same(self.shape(), shape)) return {self};
  if (const auto number = b.constant_in(self)) return {full(b, shape, *number, self.dtype())};
  return {b.emit_one(call.op, {view_strides(self, shape, &b.asserted) ? self : packed(b, self), shape})};
}

Results restate_reinterpretation(ExplicitBuilder& b, const Call& call) {
  if (self_of(call).dtype() == planned(call).dtype()) return {self_of(call)};
  Args args = call.args;
  // The copy also puts right the strides of dims of size 1, which these views look at.
  args[0] = packed(b, self_of(call));
  return b.emit(call.op, std::move(args));
}

Results restate_permute(ExplicitBuilder& b, const Call& call) {
  const Ints dims = wrap_dims(call.arg<Ints>(1), self_of(call).rank());
  return llvm::is_sorted(dims) ? Results{self_of(call)} : b.emit(call.op, {self_of(call), dims});
}

/// The positions that a slice takes.
struct Span {
  /// `bounds` are the call's dim, start, end and step.
  Span(ExplicitBuilder& b, const Tensor& self, llvm::ArrayRef<Value> bounds)
      : dim(wrap_dim(unpack<int64_t>(bounds[0]), self)) {
    const Call line(b, aten().slice, {Tensor::fresh(self.dtype(), self.size(dim)), 0, bounds[1], bounds[2], bounds[3]});
    start = planned(line).offset();
    count = planned(line).numel();
    step = surely(count <= 1) ? 1 : unpack<Size>(bounds[3]);
    end = start + (same(step, 1) ? count : max((count - 1) * step + 1, 0));
  }

  int64_t dim;
  Size start;
  Size count;
  Size step;
  Size end;
};

Results restate_slice(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = self_of(call);
  const Span span(b, self, llvm::ArrayRef<Value>(call.args).drop_front());
  if (same(span.count, self.size(span.dim))) return {self};
  return {view(b, b.emit_one(call.op, {self, span.dim, span.start, span.end, span.step}), planned(call).shape())};
}

Size from_front(const Size& position, const Size& size) { return choose(position < 0, position + size, position); }

Results restate_select(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = self_of(call);
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), self);
  const Size start = from_front(call.arg<Size>(2), self.size(dim));
  const Tensor row = same(self.size(dim), 1) ? self : b.emit_one(aten().slice, {self, dim, start, start + 1, 1});
  return {view(b, row, planned(call).shape())};
}

Results restate_slice_scatter(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = self_of(call);
  const Span span(b, self, llvm::ArrayRef<Value>(call.args).drop_front(2));
  if (same(span.count, 0)) return {self};
  const Tensor source =
      view(b, cast(b, call.arg<Tensor>(1), self.dtype()), with_size(self.shape(), span.dim, span.count));
  if (same(span.count, self.size(span.dim))) return {source};
  if (same(span.step, 1))
    return b.emit(call.op, {is_expanded(self) ? packed(b, self) : self, source, span.dim, span.start, span.end, 1});
  const Tensor steps = arange(b, span.count, b.position_dtype(self.size(span.dim)));
  return b.call(aten().index_put, {self, only_at(span.dim, add(b, mul(b, steps, span.step), span.start)), source});
}

Results restate_select_scatter(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = self_of(call);
  const int64_t dim = wrap_dim(call.arg<int64_t>(2), self);
  const Size start = from_front(call.arg<Size>(3), self.size(dim));
  const Tensor source = view(b, call.arg<Tensor>(1), with_size(self.shape(), dim, 1));
  return b.call(aten().slice_scatter, {self, source, dim, start, start + 1});
}

Results restate_diagonal(ExplicitBuilder& b, const Call& call) {
  const Ints dims = wrap_dims({call.arg<int64_t>(2), call.arg<int64_t>(3)}, self_of(call).rank());
  const auto offset = call.arg<Size>(1);
  return b.emit(call.op,
                {self_of(call), dims[0] < dims[1] ? offset : -offset, std::ranges::min(dims), std::ranges::max(dims)});
}

Results restate_expand(ExplicitBuilder& b, const Call& call) {
  return {b.stretched(self_of(call), planned(call).shape())};
}

Results restate_copy(ExplicitBuilder& b, const Call& call) {
  Tensor value = call.args[call.op.copied_argument()].tensor();
  const DType dtype = planned(call).dtype();
  const auto number = b.constant_in(value);
  if (value.dtype() != dtype) {
    value = number && has_arithmetic(dtype) ? full(b, value.shape(), number->cast_to(dtype), dtype)
                                            : b.emit_one(aten().to_copy, {value, dtype});
  }
  return {b.stretched(value, planned(call).shape())};
}

Results restate_cat(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = planned(call);
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), result);
  Tensors parts;
  for (const Tensor& part : call.arg<Tensors>(0)) {
    if (!same(part.numel(), 0))
      parts.push_back(view(b, cast(b, part, result.dtype()), with_size(result.shape(), dim, part.size(dim))));
  }
  return {view(b, parts.size() == 1 ? parts.front() : b.emit_one(call.op, {parts, dim}), result.shape())};
}

Results restate_full(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = planned(call);
  const auto value = call.arg<Scalar>(1);
  if (!value.is_concrete()) return {b.stretched(b.emit_one(call.op, {Shape(), value, result.dtype()}), result.shape())};
  const Scalar stored = has_arithmetic(result.dtype()) ? value.cast_to(result.dtype()) : value;
  return b.emit(call.op, {result.shape(), stored, result.dtype()});
}

/// Only the counting is left to `arange`. Floats are then worked out in float64, as PyTorch does.
Results restate_arange(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = planned(call);
  const auto start = call.arg<Scalar>(0);
  const auto step = call.arg<Scalar>(2);
  const DType dtype = result.dtype();
  const DType widest_integer = b.target.holds(DType::int64) ? DType::int64 : DType::int32;
  const DType widest_float = b.target.holds(DType::float64) ? DType::float64 : DType::float32;
  const bool is_index = dtype == DType::int32 || dtype == DType::int64;
  Tensor values = b.emit_one(call.op, {0, result.numel(), 1, is_index ? dtype : b.position_dtype(result.numel())});
  if (start.equals(0) && step.equals(1)) return {cast(b, values, dtype)};
  const bool is_whole = is_exact(dtype) || std::max(start.category(), step.category()) <= Category::integer;
  const DType wide = is_index ? dtype : is_whole ? widest_integer : widest_float;
  values = cast(b, values, wide);
  if (!step.equals(1)) values = mul(b, values, number_as_tensor(b, step, wide, b.target));
  if (!start.equals(0)) values = add(b, values, number_as_tensor(b, start, wide, b.target));
  return {cast(b, values, dtype)};
}

Results restate_draw(ExplicitBuilder& b, const Call& call) {
  return b.emit(call.op, {planned(call).shape(), planned(call).dtype()});
}

Results restate_assert(ExplicitBuilder& b, const Call& call) {
  return b.emit(call.op, {truth_of(b, call.args[0]), call.args[1]});
}

Results restate_item(ExplicitBuilder& b, const Call& call) { return b.emit(call.op, {view(b, self_of(call), {})}); }

}  // namespace

Restatement shape_restatement(const Op& op) {
  const NamedOps& ops = aten();
  if (&op == &ops.slice_scatter) return restate_slice_scatter;
  if (op.writes_through_view == &ops.select) return restate_select_scatter;
  if (!op.is_prim()) return nullptr;
  if (op.kind == OpKind::copy) return restate_copy;
  if (op.is_random != nullptr) return restate_draw;
  if (ops.reinterprets(op)) return restate_reinterpretation;
  static const llvm::DenseMap<const Op*, Restatement> kOthers{
      {&ops.view, restate_view},   {&ops.permute, restate_permute},     {&ops.expand, restate_expand},
      {&ops.slice, restate_slice}, {&ops.select, restate_select},       {&ops.diagonal, restate_diagonal},
      {&ops.cat, restate_cat},     {&ops.full, restate_full},           {&ops.arange, restate_arange},
      {&ops.item, restate_item},   {&ops.assert_async, restate_assert},
  };
  return kOthers.lookup(&op);
}

}  // namespace primref
