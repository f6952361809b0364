#include "windows.h"

#include <primref/prims/convolution.h>

#include "elementwise/formula.h"
#include "positions.h"

namespace primref {
namespace {

/// The dim becomes two: the taps, then the windows.
Tensor taps(Builder& b, Tensor x, const Windows& windows, const Scalar& gap) {
  if (windows.has_gaps) x = cat(b, {x, full(b, with_size(x.shape(), windows.dim, 1), gap, x.dtype())}, windows.dim);
  return index(b, x, only_at(windows.dim, windows.positions));
}

}  // namespace

void check_pool_input(Checker& m, const Tensor& self, int64_t axes) {
  if (self.rank() != axes + 1 && self.rank() != axes + 2) fail("{} must have {} or {} dims", self, axes + 1, axes + 2);
  for (const Size& size : Sizes(self.shape()).take_back(axes + 1)) {
    m.require(size > 0, "only the batch dim of {} may be empty", self);
  }
}

Tensor pooled_result(const Tensor& self, Sizes sizes) {
  Shape shape = to_shape(Sizes(self.shape()).drop_back(sizes.size()));
  const bool is_batched = shape.size() == 2;
  shape.append(sizes.begin(), sizes.end());
  const MemoryFormat format = is_batched ? suggested_format(self) : MemoryFormat::contiguous_format;
  return Tensor::fresh(self.dtype(), shape, strides_in(format, shape));
}

Tensor window_sums(Builder& b, const Tensor& x, const Windows& windows) {
  return sum(b, taps(b, x, windows, 0), {windows.dim});
}

Tensor spread_over_windows(Builder& b, const Tensor& x, const Windows& windows, const Size& length) {
  const Tensor sums = full(b, with_size(x.shape(), windows.dim, windows.has_gaps ? length + 1 : length), 0, x.dtype());
  index_put_(b, sums, only_at(windows.dim, windows.positions), unsqueeze(b, x, windows.dim), Accumulate::yes);
  return slice(b, sums, windows.dim, 0, length);
}

Tensors window_maxima(Builder& b, const Tensor& self, llvm::ArrayRef<Windows> windows) {
  const Scalar lowest = is_floating(self.dtype()) ? Scalar(-kInfinity) : integer_range(self.dtype()).low;
  Shape plane = self.shape();
  std::fill_n(plane.begin(), windows.front().dim, 1);
  const Size nowhere = product(plane);
  Tensor places = view(b, arange(b, nowhere, position_dtype(b, nowhere)), plane);
  Tensor best = self;
  // Rows are folded before columns, so that ties go in row-major order.
  for (const Windows& along : llvm::reverse(windows)) {
    const Tensor values = taps(b, best, along, lowest);
    const Tensor from = taps(b, places, along, nowhere);
    best = amax(b, values, {along.dim});
    places = b("amin", {where(b, eq(b, values, unsqueeze(b, best, along.dim)), from, nowhere), Ints{along.dim}});
    if (!is_floating(self.dtype())) continue;
    const Tensor last_nan = amax(b, where(b, ne(b, values, values), from, -1), {along.dim});
    places = where(b, ge(b, last_nan, 0), last_nan, places);
  }
  return {best, cast(b, places, DType::int64)};
}

Results pool_as_one_row(Builder& b, std::string_view op, Args args) {
  const Tensor self = args[0].tensor();
  if (self.rank() != 2 && self.rank() != 3) fail("{} must have 2 or 3 dims", self);
  const bool has_channels_last = suggested_format(as_one_row(self)) == MemoryFormat::channels_last;
  args[0] = unsqueeze(b, self, -2);
  Results results = b.call(b.ops().at(op), std::move(args));
  for (Value& result : results) {
    const Tensor row = select(b, result.tensor(), -2, 0);
    const Shape strides = has_channels_last ? dense_strides(row.shape(), {0, 2, 1}) : contiguous_strides(row.shape());
    result = has_strides(row, strides) ? row : copy_as(b, row, Tensor::fresh(row.dtype(), row.shape(), strides));
  }
  return results;
}

}  // namespace primref
