#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// A call of `convolution` as one `bmm`, with a gather of the windows before it, or if transposed a scatter after it.
/// That takes memory for every tap of every window. Its indices are in range.
Tensor convolution_by_products(const Call& call);

}  // namespace primref
