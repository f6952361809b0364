// Dimension numbers and broadcasting.
#pragma once

#include <primref/graph/checker.h>

namespace primref {

/// Counts a negative `dim` from the end. A 0-dim tensor takes 0 and -1.
int64_t wrap_dim(int64_t dim, int64_t rank);
inline int64_t wrap_dim(int64_t dim, const Tensor& tensor) { return wrap_dim(dim, tensor.rank()); }
/// Wraps each, and refuses a dim that is named twice.
Ints wrap_dims(const Ints& dims, int64_t rank);

/// The list with one item replaced, left out, or added. Replacing or leaving out an item of an empty list does nothing.
Shape with_size(Sizes sizes, int64_t dim, const Size& size);
Shape without_dim(Sizes sizes, int64_t dim);
Shape with_new_dim(Sizes sizes, int64_t dim, const Size& size);

/// The shape to which both stretch, and the condition under which they do.
std::pair<Shape, Condition> try_broadcast(Sizes a, Sizes b);
std::pair<Shape, Condition> try_broadcast(Sizes a, Sizes b, const SizeFacts* asserted);
Shape broadcast(Checker& m, Sizes a, Sizes b);
Condition broadcasts_to(Sizes from, Sizes to);
/// The tensor's strides when it is stretched to `shape`.
Shape broadcast_strides(const Tensor& tensor, Sizes shape);

}  // namespace primref
