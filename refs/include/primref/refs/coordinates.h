// Turns other ways of naming elements into a tensor and a list of indices for `index` or `index_put_`.
#pragma once

#include <primref/prims/indexing.h>

namespace primref {

/// The elements that `gather` and the scatters address: `index` says where in `dim`, and its own position says where
/// in the other dims. They come out in the shape of `index`, or as one dim if it has none.
Selection select_along(Builder& b, const Tensor& self, int64_t dim, const Tensor& index);

/// The elements at row-major positions, which may count from the end, in the shape of `index`. Self is never copied.
Selection select_flat(Builder& b, const Tensor& self, const Tensor& index);

/// `index` in a dtype that can also hold `largest`.
Tensor with_room_for(Builder& b, const Tensor& index, const Size& largest);

}  // namespace primref
