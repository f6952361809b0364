// Indexing on the leading dims, with indices of one shape and one dtype.
#include <primref/internal/named_ops.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>

#include "records.h"

namespace primref {
namespace {

/// An indexing call, rearranged so that the indexed dims of self and the indices' dims of the result come first.
struct Leading {
  Leading(ExplicitBuilder& b, const Call& call) : plan(IndexPlan::of(call.self(), call.arg<Tensors>("indices"))) {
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
  const Tensor picked = b.emit_one(call.op, {permute(b, call.self(), leading.order_of_self), leading.indices});
  return {permute(b, picked, inverse_permutation(leading.order_of_values))};
}

Results restate_index_put(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const Leading leading(b, call);
  if (same(product(leading.plan.shape), 0)) return {self};
  const Tensor values =
      permute(b, b.stretched(call.arg<Tensor>("values"), leading.plan.shape), leading.order_of_values);
  const Tensor written = b.emit_one(
      call.op, {permute(b, self, leading.order_of_self), leading.indices, values, call.arg<bool>("accumulate")});
  return {permute(b, written, inverse_permutation(leading.order_of_self))};
}

Results restate_scatter_reduce(ExplicitBuilder& b, const Call& call) {
  if (same(call.arg<Tensor>("index").numel(), 0)) return {call.args[0]};
  Tensor self = at_least_1d(b, call.self());
  const int64_t dim = wrap_dim(call.arg<int64_t>("dim"), self);
  const Tensor index = at_least_1d(b, call.arg<Tensor>("index"));
  const Tensor source = view(b, corner(b, at_least_1d(b, call.arg<Tensor>("src")), index.shape()), index.shape());
  const Reduction reduction = parse_reduction(call.arg<std::string_view>("reduce"));
  bool includes_self = call.arg<bool>("include_self");
  if (!includes_self && reduction != Reduction::mean) {
    // Each target starts from the reduction's neutral element. For amax and amin, any term that goes to the target is
    // neutral.
    Tensors places;
    for (int64_t d = 0; d < index.rank(); ++d)
      places.push_back(d == dim ? index : along_dim(b, arange(b, index.size(d), index.dtype()), d, index.rank()));
    const bool is_extreme = reduction == Reduction::amax || reduction == Reduction::amin;
    const Tensor start = is_extreme ? source : scalar_tensor(b, reduction == Reduction::prod ? 1 : 0, self.dtype());
    self = b.call(aten().index_put, {self, places, start}).front().tensor();
    includes_self = true;
  }
  const Tensor result = b.emit_one(call.op, {self, dim, index, source, describe(reduction), includes_self});
  return {view(b, result, call.self().shape())};
}

Results restate_nonzero(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  if (same(self.numel(), 0)) return {full(b, Shape{0, self.rank()}, 0, DType::int64)};
  const Tensor positions = b.emit_one(call.op, {at_least_1d(b, cast(b, self, DType::boolean))});
  return {self.rank() > 0 ? positions : full(b, Shape{positions.size(0), 0}, 0, DType::int64)};
}

constexpr Flaw kUnchecked = "its indices are not known to be in range";

Flaw flaw_in_index(const Node& node, const Target& /*target*/) {
  if (!node.in_range) return kUnchecked;
  const auto indices = node.arg<Tensors>("indices");
  const auto is_like_first = [&](const Tensor& index) { return index && is_alike(index, indices.front()); };
  const bool are_plain = llvm::all_of(indices, is_like_first) && !is_mask(indices.front().dtype());
  return are_plain ? "" : "its indices are not integer tensors of one shape and dtype on the leading dims";
}

Flaw flaw_in_index_put(const Node& node, const Target& target) {
  if (const Flaw flaw = flaw_in_index(node, target); !flaw.empty()) return flaw;
  const Tensor& self = node.self();
  const auto indices = node.arg<Tensors>("indices");
  Shape shape = indices.front().shape();
  shape.append(self.shape().begin() + indices.size(), self.shape().end());
  return is_alike(node.arg<Tensor>("values"), Tensor::fresh(self.dtype(), shape)) ? "" : "its values are broadcast";
}

Flaw flaw_in_scatter_reduce(const Node& node, const Target& /*target*/) {
  if (!node.in_range) return kUnchecked;
  return same(node.arg<Tensor>("index").shape(), node.arg<Tensor>("src").shape()) ? ""
                                                                                  : "src has another shape than index";
}

Tensors masked_indices(Padded& p, const Scalar& first_filler) {
  auto indices = unpack<Tensors>(p.padded("indices"));
  const Shape block = p.node.arg<Tensors>("indices").front().shape();
  for (Tensor& index : indices)
    index = p.b.masked(index, block, iota(index.rank()), &index == indices.begin() ? first_filler : 0);
  return indices;
}

/// Pads each of the first `dims` dims of self to at least 1, so that the indices in the padding have an element to
/// point to.
Tensor with_targets(PaddingBuilder& b, const Tensor& self, size_t dims) {
  Shape shape = self.shape();
  for (size_t dim = 0; dim < dims; ++dim) shape[dim] = max(shape[dim], 1);
  return b.fitted(self, shape);
}

Results pad_index(Padded& p) {
  const Tensors indices = masked_indices(p, 0);
  return {index(p.b, with_targets(p.b, p.operand(), indices.size()), indices)};
}

Results pad_index_put(Padded& p) {
  const size_t count = p.node.arg<Tensors>("indices").size();
  const Shape block = p.node.arg<Tensors>("indices").front().shape();
  if (llvm::none_of(block, [&](const Size& size) { return p.b.depends_on_data(size); })) return p.run();
  return {p.with_spare_row(0, [&](const Tensor& self, const Size& spare) {
    return p.b("index_put", {with_targets(p.b, self, count), masked_indices(p, spare), p.padded("values"),
                             p.node.named("accumulate")});
  })};
}

Results pad_scatter_reduce(Padded& p) {
  const int64_t dim = p.dim();
  Shape shape = p.operand(2).shape();
  for (int64_t d = 0; d < std::ssize(shape); ++d) shape[d] = d == dim ? shape[d] : min(shape[d], p.operand().size(d));
  for (const size_t position : {2, 3}) p.args[position] = p.b.fitted(p.operand(position), shape);
  return {p.with_spare_row(dim, [&](const Tensor& self, const Size& spare) {
    p.mask(2, iota(self.rank()), spare);
    p.args[0] = self;
    return p.run().front().tensor();
  })};
}

/// The running count of true elements gives each true element its row in the result.
Results pad_nonzero(Padded& p) {
  PaddingBuilder& b = p.b;
  p.mask(0, iota(p.operand().rank()), false);
  const Shape shape = p.operand().shape();
  const Tensor mask = flatten(b, p.operand());
  const Size& most = mask.numel();
  b.define(p.result().size(0), sum(b, mask, {0}));
  b.limit(p.result().size(0), most);
  const Tensor rows = where(b, mask, maximum(b, sub(b, cumsum(b, mask, 0, DType::int64), 1), 0), most);
  const Tensor found = b("index_put", {full(b, most + 1, 0, DType::int64), Tensors{rows}, b.positions(most)});
  Tensors columns = b.coordinates(slice(b, found, 0, 0, most), std::ssize(shape),
                                  [&](int64_t dim) { return Value(max(shape[dim], 1)); });
  for (Tensor& column : columns) column = unsqueeze(b, column, 1);
  return {cat(b, columns, 1)};
}

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"index.Tensor",
      "With k indices, all int32 or all int64 and of one shape: `result[p, q] = self[indices[0][p], ..., indices[k-1][p], "
      "q]`, where `p` is a position in that shape, and `q` one in self's other dims. Unless the result is empty, each index "
      "lies in `[0, size)`.", [] { return Args{matrix(), Tensors{ints({1, 1, 0})}}; }},
     {restate_index, flaw_in_index, pad_index}},
    {{"index_put",
      "Self with `values[p, q]` written to the element that `index` would read for `p` and `q`. Of several writes to one "
      "element the last in row-major order counts. With `accumulate` they are all added to it, in any order; bools add "
      "by `|`, and half precision does not occur.",
      [] { return Args{ints({0, 0}), Tensors{ints({1, 1})}, ints({3, 4}), true}; }},
     {restate_index_put, flaw_in_index_put, pad_index_put}},
    {{"scatter_reduce.two",
      "Self with each `src[p]` combined into the element at `p`, but at `index[p]` in `dim`. `index` has the shape of `src` "
      "and the rank of self, and is in range. `reduce` is `\"prod\"`, `\"amax\"` or `\"amin\"`, as `mul`, `maximum` and "
      "`minimum`, and `include_self` is always true.",
      [] { return Args{ints({5, 0}), 0, ints({0, 1, 1}), ints({1, 2, 3}), "amax"}; }},
     {restate_scatter_reduce, flaw_in_scatter_reduce, pad_scatter_reduce}},
    {{"nonzero",
      "The position of each true element of a bool tensor, one a row, in row-major order, as int64. It binds the symbol "
      "that is the result's first size.", [] { return Args{example(DType::boolean, {false, true, true})}; }},
     {restate_nonzero, nullptr, pad_nonzero}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> indexing_records() { return kRecords; }

}  // namespace primref
