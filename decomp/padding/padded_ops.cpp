// Each explicit prim on padded tensors. Whatever would mix the padding with true elements masks it first.
#include <primref/internal/named_ops.h>
#include <primref/prims/convolution.h>
#include <primref/prims/prims.h>

#include "padding_builder.h"

namespace primref {
namespace {

struct Padded {
  PaddingBuilder& b;
  const Node& node;
  /// With each tensor padded.
  Args args;

  Tensor operand(size_t position = 0) const { return args[position].tensor(); }
  const Shape& true_shape(size_t position = 0) const { return node.args[position].tensor().shape(); }
  const Tensor& result() const { return node.results.front().tensor(); }
  Size size(size_t position) const { return unpack<Size>(node.args[position]); }
  int64_t dim(size_t position) const { return unpack<int64_t>(node.args[position]); }

  void mask(size_t position, const Ints& dims, const Value& filler) {
    args[position] = b.masked(operand(position), true_shape(position), dims, filler);
  }
  void require_true_size(size_t position, int64_t dim) const {
    if (!b.depends_on_data(true_shape(position)[dim])) return;
    fail(ErrorKind::unsupported, "dim {} of {} depends on data, and {} cannot be padded there", dim,
         node.args[position], node.op->name());
  }
  Results run() const { return b.call(*node.op, args); }
};

/// No element along `dims` is beyond it. For integers it is one of the elements, so that it fits a narrower dtype too.
Value extreme_of(Builder& b, const Tensor& x, const Ints& dims, bool is_largest) {
  if (is_floating(x.dtype())) return is_largest ? HUGE_VAL : -HUGE_VAL;
  return possibly(x.numel() == 0) ? Value(is_largest ? integer_range(x.dtype()).high : integer_range(x.dtype()).low)
                                  : b(is_largest ? "amax" : "amin", {x, dims, true});
}

Results pad_elementwise(Padded& p) {
  const Call call(p.b, *p.node.op, p.args);
  if (const auto divisor = call.checks.divisor()) p.mask(*divisor, iota(p.result().rank()), 1);
  return p.run();
}

Results pad_reduction(Padded& p) {
  const Op* op = p.node.op.get();
  const bool is_extreme = op == &aten().amax || op == &aten().amin;
  const Ints dims = op == &aten().prod ? Ints{p.dim(1)} : unpack<Ints>(p.args[1]);
  p.mask(0, dims, is_extreme ? extreme_of(p.b, p.operand(), dims, op == &aten().amin) : op == &aten().sum ? 0 : 1);
  return p.run();
}

Results pad_product(Padded& p) {
  const int64_t last = p.result().rank() - 1;
  p.mask(0, {last}, 0);
  p.mask(1, {last - 1}, 0);
  return p.run();
}

/// The sort is stable, so padding that ties with the last value still comes after it.
Results pad_sort(Padded& p) {
  const DType dtype = p.operand().dtype();
  const bool rises = !unpack<bool>(p.args[2]);
  p.mask(0, {p.dim(1)}, rises && is_floating(dtype) ? NAN : extreme_of(p.b, p.operand(), {p.dim(1)}, rises));
  return p.run();
}

Results pad_convolution(Padded& p) {
  p.require_true_size(0, 1);
  for (int64_t dim = 0; dim < p.result().rank(); ++dim) p.require_true_size(1, dim);
  Ints spatial = iota(p.result().rank());
  spatial.erase(spatial.begin(), spatial.begin() + 2);
  p.mask(0, spatial, 0);
  return p.run();
}

Results pad_transform(Padded& p) {
  for (const int64_t dim : unpack<Ints>(p.args[1])) p.require_true_size(0, dim);
  return p.run();
}

Results pad_factory(Padded& p) {
  const Tensor& result = p.result();
  const Shape shape = p.b.padded(result.shape());
  if (p.node.op.get() == &aten().arange) return {arange(p.b, shape.front(), result.dtype())};
  const Size* value = p.args[1].expression_if();
  if (value != nullptr && p.b.depends_on_data(*value))
    return {cast(p.b, p.b.value_of(p.args[1].get<Scalar>()), result.dtype())};
  p.args[0] = shape;
  return p.run();
}

Results pad_expand(Padded& p) {
  Tensor x = p.operand();
  const Shape shape = p.b.padded(p.result().shape());
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const Size& own = p.true_shape()[dim];
    if (same(own, 1) || same(own, p.result().size(dim))) continue;
    // It is repeated if it turns out to be 1.
    x = p.b.taken(x, dim, minimum(p.b, p.b.positions(shape[dim]), p.b.value_of(own - 1)));
  }
  return {expand(p.b, x, shape)};
}

/// The coordinates of row-major positions in a shape whose sizes are `size_of(dim)`.
Tensors coordinates(Builder& b, Tensor positions, int64_t rank, llvm::function_ref<Value(int64_t dim)> size_of) {
  Tensors all(rank);
  for (int64_t dim = rank - 1; dim > 0; --dim) {
    const Value size = size_of(dim);
    all[dim] = remainder(b, positions, size);
    positions = floor_divide(b, positions, size);
  }
  all.front() = positions;
  return all;
}

/// For sizes that depend on data anywhere: each element is fetched from its true row-major position.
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
  Tensors at = coordinates(b, positions, std::ssize(room), true_size);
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
  // Dims at either end that stay as they are take no part.
  Sizes from = old_shape;
  Sizes to = new_shape;
  while (!from.empty() && !to.empty() && same(from.back(), to.back())) from = from.drop_back(), to = to.drop_back();
  const Size inner = product(b.padded(Sizes(new_shape).drop_front(to.size())));
  Size outer = 1;
  for (; !from.empty() && !to.empty() && same(from.front(), to.front()); from = from.drop_front(), to = to.drop_front())
    outer *= b.padded(to.front());
  if (to.size() == 1) b.limit(to.front(), product(b.padded(from)));
  // With padding only in the first of the other dims, the true elements come first in row-major order.
  const auto has_gaps = [&](Sizes sizes) {
    return !sizes.empty() &&
           llvm::any_of(sizes.drop_front(), [&](const Size& size) { return b.depends_on_data(size); });
  };
  if (has_gaps(from) || has_gaps(to))
    return {p.operand().rank() == 0 ? expand(b, p.operand(), b.padded(p.result().shape())) : view_by_position(p)};
  const Tensor rows = reshape(b, p.operand(), Shape{outer, product(b.padded(from)), inner});
  return {reshape(b, b.fitted(rows, Shape{outer, product(b.padded(to)), inner}), b.padded(p.result().shape()))};
}

Results pad_slice(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim(1);
  const Size length = p.operand().size(dim);
  const Size step = p.size(4);
  b.limit(p.result().size(dim), step.is_concrete() ? floor_div(length + step - 1, step) : length);
  if (!b.depends_on_data(p.size(2)) && !b.depends_on_data(step))
    return {b("slice.Tensor", {p.operand(), dim, p.size(2), {}, step})};
  const Tensor steps = b.positions(b.padded(p.result().size(dim)));
  return {b.taken(p.operand(), dim,
                  add(b, same(step, 1) ? steps : mul(b, steps, b.value_of(step)), b.value_of(p.size(2))))};
}

/// Runs `write` on self with one more position in `dim`, to which it sends the padding.
Tensor with_spare_row(Padded& p, int64_t dim, llvm::function_ref<Tensor(const Tensor& self, const Size& spare)> write) {
  const Tensor self = p.operand();
  const Size spare = self.size(dim);
  return slice(p.b, write(p.b.fitted(self, with_size(self.shape(), dim, spare + 1)), spare), dim, 0, spare);
}

Results pad_slice_scatter(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim(2);
  const Tensor source = p.operand(1);
  const Tensor at = maximum(b, add(b, b.positions(source.size(dim)), b.value_of(p.size(3))), 0);
  const auto put = [&](const Tensor& self, const Tensor& positions) {
    return b("index_put", {self, only_at(dim, minimum(b, positions, self.size(dim) - 1)), source});
  };
  if (!b.depends_on_data(p.true_shape(1)[dim]) && surely(p.operand().size(dim) > 0)) return {put(p.operand(), at)};
  return {with_spare_row(p, dim, [&](const Tensor& self, const Size& spare) {
    return put(self, b.masked(at, p.true_shape(1)[dim], {0}, spare));
  })};
}

Results pad_cat(Padded& p) {
  PaddingBuilder& b = p.b;
  const int64_t dim = p.dim(1);
  const Tensor joined = p.run().front().tensor();
  b.limit(p.result().size(dim), joined.size(dim));
  // Each true position moves up by the padding of the parts that end before it.
  Tensor true_positions;
  Tensor positions;
  Size end = 0;
  const auto parts = unpack<Tensors>(p.node.args[0]);
  for (const Tensor& part : llvm::ArrayRef<Tensor>(parts).drop_back()) {
    const Size length = part.size(dim);
    end += length;
    if (!b.depends_on_data(length)) continue;
    if (!positions) positions = true_positions = b.positions(b.padded(p.result().size(dim)));
    positions =
        add(b, positions, where(b, ge(b, true_positions, b.value_of(end)), b.value_of(b.padded(length) - length), 0));
  }
  return {positions ? b.taken(joined, dim, positions) : joined};
}

Tensors masked_indices(Padded& p, const Scalar& first_filler) {
  auto indices = unpack<Tensors>(p.args[1]);
  const Shape block = unpack<Tensors>(p.node.args[1]).front().shape();
  for (Tensor& index : indices)
    index = p.b.masked(index, block, iota(index.rank()), &index == indices.begin() ? first_filler : 0);
  return indices;
}

/// Self with at least one position in each of its first dims, for the indices in the padding to point to.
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
  const size_t count = p.args[1].get<Value::List>().size();
  const Shape block = unpack<Tensors>(p.node.args[1]).front().shape();
  if (llvm::none_of(block, [&](const Size& size) { return p.b.depends_on_data(size); })) return p.run();
  return {with_spare_row(p, 0, [&](const Tensor& self, const Size& spare) {
    return p.b("index_put", {with_targets(p.b, self, count), masked_indices(p, spare), p.args[2], p.args[3]});
  })};
}

Results pad_scatter_reduce(Padded& p) {
  const int64_t dim = p.dim(1);
  Shape shape = p.operand(2).shape();
  for (int64_t d = 0; d < std::ssize(shape); ++d) shape[d] = d == dim ? shape[d] : min(shape[d], p.operand().size(d));
  for (const size_t position : {2, 3}) p.args[position] = p.b.fitted(p.operand(position), shape);
  return {with_spare_row(p, dim, [&](const Tensor& self, const Size& spare) {
    p.mask(2, iota(self.rank()), spare);
    p.args[0] = self;
    return p.run().front().tensor();
  })};
}

/// The running count of true elements says in which row each belongs.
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
  Tensors columns = coordinates(b, slice(b, found, 0, 0, most), std::ssize(shape),
                                [&](int64_t dim) { return Value(max(shape[dim], 1)); });
  for (Tensor& column : columns) column = unsqueeze(b, column, 1);
  return {cat(b, columns, 1)};
}

Results pad_item(Padded& p) {
  const Tensor self = p.operand();
  if (const Size* symbol = p.node.results.front().expression_if())
    p.b.define(*symbol, cast(p.b, self, is_exact(self.dtype()) ? DType::int64 : DType::float64));
  return p.node.results;
}

Results pad_assert(Padded& p) {
  if (p.node.op->asserts_sizes) p.args[0] = cast(p.b, p.b.value_of(p.args[0].get<Scalar>()), DType::boolean);
  return p.b.call(aten().assert_async, p.args);
}

}  // namespace

Results pad_node(PaddingBuilder& b, const Node& node, Args operands) {
  const Op& op = node.op->copies_view != nullptr ? *node.op->copies_view : *node.op;
  const NamedOps& ops = aten();
  Padded call{b, node, std::move(operands)};
  if (op.is_prim() && op.kind == OpKind::elementwise) return pad_elementwise(call);
  if (op.is_prim() && op.kind == OpKind::reduction) return pad_reduction(call);
  if (op.is_prim() && op.is_assert()) return pad_assert(call);
  if (op.is_prim() && op.is_random != nullptr) return pad_factory(call);
  static const llvm::DenseMap<const Op*, Results (*)(Padded&)> kRules{
      {&ops.mm, pad_product},
      {&ops.bmm, pad_product},
      {&ops.mm_dtype, pad_product},
      {&ops.bmm_dtype, pad_product},
      {&ops.sort, pad_sort},
      {&ops.convolution, pad_convolution},
      {&ops.fft, pad_transform},
      {&ops.full, pad_factory},
      {&ops.arange, pad_factory},
      {&ops.expand, pad_expand},
      {&ops.view, pad_view},
      {&ops.slice, pad_slice},
      {&ops.slice_scatter, pad_slice_scatter},
      {&ops.cat, pad_cat},
      {&ops.index, pad_index},
      {&ops.index_put, pad_index_put},
      {&ops.scatter_reduce, pad_scatter_reduce},
      {&ops.nonzero, pad_nonzero},
      {&ops.item, pad_item},
  };
  if (const auto rule = kRules.lookup(&op)) return rule(call);
  // These take no true element from a later position.
  if (&op == &ops.to_copy || &op == &ops.permute || &op == &ops.diagonal || &op == &ops.cumsum || ops.reinterprets(op))
    return call.run();
  fail(ErrorKind::unsupported, "a size of {} depends on data, and it has no rule by which to pad it", op.name());
}

}  // namespace primref
