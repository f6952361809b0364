// PyTorch has `mm.dtype` and `bmm.dtype` only on a GPU.
//
//   before   y = mm.dtype(a, b, float32)
//   after    y = mm(_to_copy(a, float32), _to_copy(b, float32))
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// The same graph, with conversions and a plain product in the place of each such product. Nothing if it has none.
std::optional<Graph> with_widened_products(const Graph& graph);

}  // namespace primref
