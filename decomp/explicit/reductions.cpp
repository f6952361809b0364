// Reductions and scans, on sorted dims and in the dtype that they accumulate in.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "explicit_builder.h"

namespace primref {
namespace {

const Tensor& planned(const Call& call) { return call.results.front().tensor(); }

/// A term is first rounded to the result's dtype, and only then widened.
Tensor terms_of(Builder& b, const Call& call) {
  const DType dtype = planned(call).dtype();
  return cast(b, cast(b, call.args[0].tensor(), dtype), accumulator(dtype));
}

Results as_planned(Builder& b, const Call& call, const Tensor& result) {
  return {view(b, cast(b, result, planned(call).dtype()), planned(call).shape())};
}

Ints dims_of(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  Ints dims = call.op.is_form_of(aten().all) || call.op.is_form_of(aten().all_dims) ? all_dims(call)
              : &call.op == &aten().prod ? Ints{wrap_dim(call.arg<int64_t>(1), self)}
                                         : reduced_dims(self, call.arg<Dims>(1));
  llvm::sort(dims);
  llvm::erase_if(dims, [&](int64_t dim) { return same(self.size(dim), 1); });
  return dims;
}

Tensor all_over(ExplicitBuilder& b, const Tensor& bools, const Ints& dims) {
  return b.emit_one(aten().all_dims, {bools, dims});
}

Results restate_reduction(ExplicitBuilder& b, const Call& call) {
  const Op& op = call.op;
  const Tensor& self = call.args[0].tensor();
  const Tensor& result = planned(call);
  const bool is_all = &op == &aten().all || &op == &aten().all_dims;
  const bool is_extreme = &op == &aten().amax || &op == &aten().amin;
  if (same(self.numel(), 0)) return {full(b, result.shape(), &op == &aten().sum ? 0 : 1, result.dtype())};
  const Tensor terms = is_all ? cast(b, self, DType::boolean) : is_extreme ? self : terms_of(b, call);
  const Ints dims = dims_of(call);
  if (dims.empty()) return as_planned(b, call, terms);
  if (terms.dtype() == DType::boolean) {
    const bool is_any = &op == &aten().sum || &op == &aten().amax;
    return as_planned(b, call,
                      is_any ? logical_not(b, all_over(b, logical_not(b, terms), dims)) : all_over(b, terms, dims));
  }
  if (is_extreme) return as_planned(b, call, b.emit_one(op, {terms, dims}));
  const Value over = &op == &aten().prod ? Value(dims.front()) : Value(dims);
  return as_planned(b, call, b.emit_one(op, {terms, over, false, terms.dtype()}));
}

Results restate_cumsum(ExplicitBuilder& b, const Call& call) {
  const Tensor terms = terms_of(b, call);
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), terms);
  return as_planned(b, call, same(terms.size(dim), 1) ? terms : b.emit_one(call.op, {terms, dim, terms.dtype()}));
}

Results restate_sort(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.args[0].tensor();
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), self);
  if (same(self.size(dim), 1)) return {self, full(b, self.shape(), 0, DType::int64)};
  return b.emit(call.op, {self, dim, call.arg<bool>(2)});
}

Results restate_transform(ExplicitBuilder& b, const Call& call) {
  auto dims = call.arg<Ints>(1);
  llvm::sort(dims);
  return dims.empty() ? Results{call.args[0]} : b.emit(call.op, {call.args[0], dims, call.args[2], call.args[3]});
}

}  // namespace

Restatement reduction_restatement(const Op& op) {
  const NamedOps& ops = aten();
  if (op.kind == OpKind::reduction && op.is_prim()) return restate_reduction;
  static const llvm::DenseMap<const Op*, Restatement> kOthers{
      {&ops.cumsum, restate_cumsum},
      {&ops.sort, restate_sort},
      {&ops.fft, restate_transform},
  };
  return kOthers.lookup(&op);
}

}  // namespace primref
