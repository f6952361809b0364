// The ops that give all of a tensor's elements another shape or order. They are views until layouts are removed.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

#include "records.h"

namespace primref {
namespace {

Results restate_view(ExplicitBuilder& b, const Call& call) {
  const Tensor& self = call.self();
  const Shape& shape = call.result().shape();
  if (same(self.shape(), shape)) return {self};
  if (const auto number = constant_in(b, self)) return {full(b, shape, *number, self.dtype())};
  return {b.emit_one(call.op, {view_strides(self, shape, &b.asserted) ? self : b.packed(self), shape})};
}

/// The general case, where any size may depend on data: gathers each element from its true row-major position.
Tensor view_by_position(Padded& p) {
  PaddingBuilder& b = p.b;
  const Shape shape = b.padded(p.result().shape());
  Tensor positions = scalar_tensor(b, 0, DType::int64);
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    positions = add(b, mul(b, positions, b.value_of(p.result().size(dim))),
                    along_dim(b, b.positions(shape[dim]), dim, std::ssize(shape)));
  }
  Shape room = p.operand().shape();
  for (Size& size : room) size = max(size, 1);
  const auto true_size = [&](int64_t dim) { return Value(maximum(b, b.value_of(p.true_shape()[dim]), 1)); };
  Tensors at = b.coordinates(positions, std::ssize(room), true_size);
  for (size_t dim = 0; dim < at.size(); ++dim) at[dim] = minimum(b, maximum(b, at[dim], 0), room[dim] - 1);
  return index(b, b.fitted(p.operand(), room), at);
}

Results pad_view(Padded& p) {
  PaddingBuilder& b = p.b;
  const auto without_ones = [](Shape shape) {
    llvm::erase_if(shape, [](const Size& size) { return same(size, 1); });
    return shape;
  };
  const Shape old_shape = without_ones(p.true_shape());
  const Shape new_shape = without_ones(p.result().shape());
  // Leading and trailing dims that the view leaves unchanged are set aside.
  Sizes from = old_shape;
  Sizes to = new_shape;
  while (!from.empty() && !to.empty() && same(from.back(), to.back())) from = from.drop_back(), to = to.drop_back();
  const Size inner = product(b.padded(Sizes(new_shape).drop_front(to.size())));
  Size outer = 1;
  for (; !from.empty() && !to.empty() && same(from.front(), to.front()); from = from.drop_front(), to = to.drop_front())
    outer *= b.padded(to.front());
  if (to.size() == 1) b.limit(to.front(), product(b.padded(from)));
  // If only the first remaining dim is padded, the true elements come first in row-major order, and a reshape is
  // enough.
  const auto has_gaps = [&](Sizes sizes) {
    return !sizes.empty() &&
           llvm::any_of(sizes.drop_front(), [&](const Size& size) { return b.depends_on_data(size); });
  };
  if (has_gaps(from) || has_gaps(to))
    return {p.operand().rank() == 0 ? expand(b, p.operand(), b.padded(p.result().shape())) : view_by_position(p)};
  const Tensor rows = reshape(b, p.operand(), Shape{outer, product(b.padded(from)), inner});
  return {reshape(b, b.fitted(rows, Shape{outer, product(b.padded(to)), inner}), b.padded(p.result().shape()))};
}

Results restate_reinterpretation(ExplicitBuilder& b, const Call& call) {
  if (call.self().dtype() == call.result().dtype()) return {call.self()};
  Args args = call.args;
  // These views check the strides even of dims of size 1, and the copy makes those strides contiguous too.
  args[0] = b.packed(call.self());
  return b.emit(call.op, std::move(args));
}

Results restate_permute(ExplicitBuilder& b, const Call& call) {
  const Ints dims = wrap_dims(call.arg<Ints>("dims"), call.self().rank());
  return llvm::is_sorted(dims) ? Results{call.self()} : b.emit(call.op, {call.self(), dims});
}

Results restate_diagonal(ExplicitBuilder& b, const Call& call) {
  const Ints dims = wrap_dims({call.arg<int64_t>("dim1"), call.arg<int64_t>("dim2")}, call.self().rank());
  const auto offset = call.arg<Size>("offset");
  return b.emit(call.op,
                {call.self(), dims[0] < dims[1] ? offset : -offset, std::ranges::min(dims), std::ranges::max(dims)});
}

Results restate_expand(ExplicitBuilder& b, const Call& call) {
  return {b.stretched(call.self(), call.result().shape())};
}

Flaw flaw_in_expand(const Node& node, const Target& /*target*/) {
  return node.self().rank() == node.result().rank() ? "" : "it adds dims";
}

Results pad_expand(Padded& p) {
  Tensor x = p.operand();
  const Shape shape = p.b.padded(p.result().shape());
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const Size& own = p.true_shape()[dim];
    if (same(own, 1) || same(own, p.result().size(dim))) continue;
    // A symbolic dim may turn out to be 1 at run time. Clamping the positions then repeats its only element.
    x = p.b.taken(x, dim, minimum(p.b, p.b.positions(shape[dim]), p.b.value_of(own - 1)));
  }
  return {expand(p.b, x, shape)};
}

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"view_copy", "The same elements, in row-major order, under the shape `size`.", [] { return Args{matrix(), Ints{3, 2}}; }},
     {restate_view, nullptr, pad_view}},
    {{"permute_copy", "Dim `i` of the result is dim `dims[i]` of self.", [] { return Args{matrix(), Ints{1, 0}}; }},
     {restate_permute, nullptr, pad_as_it_is}},
    {{"expand_copy",
      "Repeats dims of size 1 up to `size`, which has self's rank. A symbolic dim that differs from its entry of `size` "
      "may turn out to be 1 or equal to it.", [] { return Args{ints({1, 2}, {2, 1}), Ints{2, 3}}; }},
     {restate_expand, flaw_in_expand, pad_expand}},
    {{"diagonal_copy",
      "The elements whose position in `dim2` is that in `dim1` plus `offset`, with `dim1 < dim2`. Those two dims go, and "
      "a new last dim runs along the diagonal.", [] { return Args{matrix(), 1, 0, 1}; }},
     {restate_diagonal, nullptr, pad_as_it_is}},
    {{"view_copy.dtype",
      "The same little-endian bytes as another dtype. The last dim takes up a difference in size.",
      [] { return Args{floats({1}), DType::int32}; }}, {restate_reinterpretation, nullptr, pad_as_it_is}},
    {{"view_as_real_copy", "The real and the imaginary parts, along a new last dim.", [] { return Args{example(DType::complex64, {Complex(1, 2)})}; }},
     {restate_reinterpretation, nullptr, pad_as_it_is}},
    {{"view_as_complex_copy", "Each pair along the last dim, which has size 2, as one complex number.",
      [] { return Args{floats({1, 2}, {1, 2})}; }}, {restate_reinterpretation, nullptr, pad_as_it_is}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> shape_records() { return kRecords; }

}  // namespace primref
