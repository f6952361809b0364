// Matrix products for the rules that go on computing with the result.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// `matmul`, with the result in the dtype that it accumulates in. Half-precision factors are not converted.
Tensor unrounded_matmul(Builder& b, const Tensor& self, const Tensor& other);

}  // namespace primref
