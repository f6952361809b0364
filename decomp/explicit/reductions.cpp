// Reductions and scans, on sorted dims and in the dtype that they accumulate in.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "records.h"

namespace primref {
namespace {

enum class Fold : uint8_t { sum, product, largest, smallest, all };

/// A term is first rounded to the result's dtype, and only then widened.
Tensor terms_of(ExplicitBuilder& b, const Call& call) {
  const DType dtype = call.result().dtype();
  return cast(b, cast(b, call.self(), dtype), b.target.accumulator(dtype));
}

Results as_planned(Builder& b, const Call& call, const Tensor& result) {
  return {view(b, cast(b, result, call.result().dtype()), call.result().shape())};
}

Results restate_fold(ExplicitBuilder& b, const Call& call, Fold fold) {
  const Tensor& self = call.self();
  const bool is_extreme = fold == Fold::largest || fold == Fold::smallest;
  if (same(self.numel(), 0)) return {full(b, call.result().shape(), fold == Fold::sum ? 0 : 1, call.result().dtype())};
  const Tensor terms = fold == Fold::all ? cast(b, self, DType::boolean) : is_extreme ? self : terms_of(b, call);
  Ints dims = dims_reduced_by(call);
  llvm::erase_if(dims, [&](int64_t dim) { return same(self.size(dim), 1); });
  if (dims.empty()) return as_planned(b, call, terms);
  if (terms.dtype() == DType::boolean) {
    const auto all_of = [&](const Tensor& bools) { return b.emit_one(aten().all_dims, {bools, dims}); };
    const bool is_any = fold == Fold::sum || fold == Fold::largest;
    return as_planned(b, call, is_any ? logical_not(b, all_of(logical_not(b, terms))) : all_of(terms));
  }
  if (is_extreme) return as_planned(b, call, b.emit_one(call.op, {terms, dims}));
  const Value over = fold == Fold::product ? Value(dims.front()) : Value(dims);
  return as_planned(b, call, b.emit_one(call.op, {terms, over, false, terms.dtype()}));
}

Ints listed_dims(const Value& dims) {
  return dims.size_if() != nullptr ? Ints{unpack<int64_t>(dims)} : unpack<Ints>(dims);
}

Flaw flaw_in_fold(const Node& node, const Target& target) {
  if (node.arg<bool>("keepdim")) return "it has keepdim";
  const Ints dims = listed_dims(node.named("dim"));
  if (dims.empty() || !llvm::is_sorted(dims) || node.self().rank() == 0) return "its dims are not listed in order";
  return flaw_in_accumulation(node, target);
}

/// A filler that is at least as large, or as small, as every element along `dims`. For integers the filler is the
/// tensor's own extreme, so that it still fits after narrowing to int32.
Value extreme_of(Builder& b, const Tensor& x, const Ints& dims, bool is_largest) {
  if (is_floating(x.dtype())) return is_largest ? HUGE_VAL : -HUGE_VAL;
  return possibly(x.numel() == 0) ? Value(is_largest ? integer_range(x.dtype()).high : integer_range(x.dtype()).low)
                                  : b(is_largest ? "amax" : "amin", {x, dims, true});
}

Results pad_fold(Padded& p, Fold fold) {
  const Ints dims = listed_dims(p.node.named("dim"));
  const bool is_extreme = fold == Fold::largest || fold == Fold::smallest;
  p.mask(0, dims, is_extreme ? extreme_of(p.b, p.operand(), dims, fold == Fold::smallest) : fold == Fold::sum ? 0 : 1);
  return p.run();
}

template <Fold kFold>
constexpr PrimRules kRules{[](ExplicitBuilder& b, const Call& call) { return restate_fold(b, call, kFold); },
                           flaw_in_fold, [](Padded& p) { return pad_fold(p, kFold); }};

Results restate_cumsum(ExplicitBuilder& b, const Call& call) {
  const Tensor terms = terms_of(b, call);
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), terms);
  return as_planned(b, call, same(terms.size(dim), 1) ? terms : b.emit_one(call.op, {terms, dim, terms.dtype()}));
}

Results restate_sort(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), self);
  if (same(self.size(dim), 1)) return {self, full(b, self.shape(), 0, DType::int64)};
  return b.emit(call.op, {self, dim, call.arg<bool>("descending")});
}

/// The sort is stable, so padding that ties with the last value still comes after it.
Results pad_sort(Padded& p) {
  const DType dtype = p.operand().dtype();
  const bool rises = !p.node.arg<bool>("descending");
  p.mask(0, {p.dim()}, rises && is_floating(dtype) ? NAN : extreme_of(p.b, p.operand(), {p.dim()}, rises));
  return p.run();
}

Results restate_transform(ExplicitBuilder& b, const Call& call) {
  auto dims = call.arg<Ints>("dim");
  llvm::sort(dims);
  return dims.empty() ? Results{call.args[0]}
                      : b.emit(call.op, {call.args[0], dims, call.named("normalization"), call.named("forward")});
}

Results pad_transform(Padded& p) {
  for (const int64_t dim : p.node.arg<Ints>("dim")) p.require_true_size(0, dim);
  return p.run();
}

Args over_rows() { return {matrix(), Ints{1}}; }

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"sum.dim_IntList", "The sum over the dims in `dim`, in any order and in self's dtype. No bools and no half precision.",
      [] { return Args{matrix(), Ints{1}, false, DType::int32}; }}, kRules<Fold::sum>},
    {{"prod.dim_int", "The product over one dim, as `sum`.", [] { return Args{matrix(), 1, false, DType::int32}; }},
     kRules<Fold::product>},
    {{"amax", "The `maximum` over the dims in `dim`, none of which is empty.", over_rows}, kRules<Fold::largest>},
    {{"amin", "The `minimum` over the dims in `dim`, none of which is empty.", over_rows}, kRules<Fold::smallest>},
    {{"all.dims", "Whether every bool is true, over the dims in `dim`.",
      [] { return Args{example(DType::boolean, {true, false, true, true}, {2, 2}), Ints{1}}; }}, kRules<Fold::all>, "all"},
    {{"cumsum", "Each element plus all before it in `dim`, as `sum`.", [] { return Args{matrix(), 1, DType::int32}; }},
     {restate_cumsum, flaw_in_accumulation, pad_as_it_is}},
    {{"sort",
      "The elements of `dim` in rising order, or falling if `descending`, and the position of each as int64. Equal ones "
      "keep their order. NaN is the largest, and -0 equals 0.", [] { return Args{floats({2, NAN, 1, 2}), 0, false}; }},
     {restate_sort, nullptr, pad_sort}},
    {{"_fft_c2c",
      "For each of the dims in `dim`, of length `n`: `result[k]` is the sum over `j` of `self[j] * exp(-2 pi i j k / n)`, "
      "without the minus unless `forward`, divided by `n ** (normalization / 2)`.",
      [] { return Args{example(DType::complex64, {1, 2}), Ints{0}, 0, true}; }}, {restate_transform, nullptr, pad_transform}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> reduction_records() { return kRecords; }

Ints dims_reduced_by(const Call& call) {
  const bool is_all = call.op.is_form_of(aten().all) || call.op.is_form_of(aten().all_dims);
  Ints dims = is_all ? all_dims(call)
                     : reduced_dims(call.self(), call.named("dim").is_none() ? Ints() : listed_dims(call.named("dim")));
  llvm::sort(dims);
  return dims;
}

}  // namespace primref
