// Pooling, one dim at a time: `index` lays the elements of each window side by side, and a reduction folds them.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

struct Windows {
  int64_t dim;
  /// A column for each window, with a row for each tap. A tap that reads nothing has the dim's size as its position.
  Tensor positions;
  bool has_gaps;
};

/// Checks the rank of a pool's input, and that no dim but the batch is empty.
void check_pool_input(Checker& m, const Tensor& self, int64_t axes);
/// The result of pooling `self` to `sizes` in its last dims, with channels last where self has them last.
Tensor pooled_result(const Tensor& self, Sizes sizes);

Tensor window_sums(Builder& b, const Tensor& x, const Windows& windows);
/// The transpose of that: each element is added to all positions of its window, in a dim of `length`.
Tensor spread_over_windows(Builder& b, const Tensor& x, const Windows& windows, const Size& length);
/// The largest element of each window, and its row-major position among the pooled dims. Of equal elements the first
/// counts, and of NaNs the last.
Tensors window_maxima(Builder& b, const Tensor& self, llvm::ArrayRef<Windows> windows);

/// Calls a two-dim pool on an input with one spatial dim, which is `args[0]`.
Results pool_as_one_row(Builder& b, std::string_view op, Args args);

}  // namespace primref
