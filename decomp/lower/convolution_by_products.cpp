// A convolution as a gather and a batched matrix product, for a target without `convolution`.
//
//   before   y = convolution(x[1, 2, 10], w[4, 2, 3])
//   after    windows = index(x, [None, None, arange(3)[:, None] + arange(8)])
//            y = bmm(w as [1, 4, 6], windows as [1, 6, 8])
#include <primref/prims/convolution.h>
#include <primref/prims/prims.h>

#include "strategies.h"

namespace primref {
namespace {

/// A [taps, count] matrix: the position in the padded dim that each tap of each window reads.
Tensor tap_positions(Builder& b, const Convolution& c, int64_t axis, const Size& count) {
  const Tensor taps = mul(b, arange(b, c.weight.size(axis + 2), DType::int64), c.dilation[axis]);
  return add(b, unsqueeze(b, taps, 1), mul(b, arange(b, count, DType::int64), c.stride[axis]));
}

/// From [batch, channels, taps, windows, taps, windows, ...] to [channels, taps..., batch, windows...].
Ints taps_first(int64_t axes) {
  Ints order{1};
  for (int64_t axis = 0; axis < axes; ++axis) order.push_back(2 + 2 * axis);
  order.push_back(0);
  for (int64_t axis = 0; axis < axes; ++axis) order.push_back(3 + 2 * axis);
  return order;
}

/// [rows, columns...] as a matrix for each group.
Tensor by_group(Builder& b, const Tensor& x, int64_t groups, size_t row_dims) {
  const Sizes shape = x.shape();
  const Size rows = floor_div(shape.front(), groups) * product(shape.slice(1, row_dims - 1));
  return reshape(b, x, Shape{groups, rows, product(shape.drop_front(row_dims))});
}

Tensor gathered_first(Builder& b, const Convolution& c, const Tensor& input, const Tensor& weight, Sizes shape) {
  Tensor x = input;
  for (int64_t axis = c.axes(); axis-- > 0;) {
    const int64_t dim = axis + 2;
    const Tensor zeros = full(b, with_size(x.shape(), dim, c.padding[axis]), 0, x.dtype());
    x = index(b, c.padding[axis] > 0 ? cat(b, {zeros, x, zeros}, dim) : x,
              only_at(dim, tap_positions(b, c, axis, shape[dim])));
  }
  const Tensor windows = by_group(b, permute(b, x, taps_first(c.axes())), c.groups, c.axes() + 1);
  const Tensor sums = b("bmm", {by_group(b, weight, c.groups, 1), windows});
  return transpose(b, reshape(b, sums, with_size(with_size(shape, 0, shape[1]), 1, shape[0])), 0, 1);
}

Tensor scattered_after(Builder& b, const Convolution& c, const Tensor& x, const Tensor& weight, Sizes shape) {
  const Tensor filters = transpose(b, by_group(b, weight, c.groups, 1), 1, 2);
  const Tensor products = b("bmm", {filters, by_group(b, transpose(b, x, 0, 1), c.groups, 1)});
  Shape spread = with_size(Sizes(weight.shape()).drop_front(), 0, shape[1]);
  spread.append(without_dim(x.shape(), 1));
  Tensor sums = permute(b, reshape(b, products, spread), inverse_permutation(taps_first(c.axes())));
  for (int64_t axis = 0; axis < c.axes(); ++axis) {
    const int64_t dim = axis + 2;
    const Tensor zeros =
        full(b, with_size(without_dim(sums.shape(), dim), dim, shape[dim] + 2 * c.padding[axis]), 0, x.dtype());
    sums = b("index_put", {zeros, only_at(dim, tap_positions(b, c, axis, x.size(dim))), sums, true});
    sums = slice(b, sums, dim, c.padding[axis], shape[dim] + c.padding[axis]);
  }
  return sums;
}

}  // namespace

Tensor convolution_by_products(const Call& call) {
  Builder& b = call.builder;
  const Convolution c(call);
  const Tensor& result = call.result();
  if (same(result.numel(), 0)) return full(b, result.shape(), 0, result.dtype());
  const DType dtype = accumulator(result.dtype());
  const Tensor sums = (c.transposed ? scattered_after : gathered_first)(b, c, cast(b, c.input, dtype),
                                                                        cast(b, c.weight, dtype), result.shape());
  return c.bias ? add(b, sums, along_dim(b, cast(b, c.bias, dtype), 1, result.rank())) : sums;
}

}  // namespace primref
