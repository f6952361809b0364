// PyTorch has `mm.dtype` and `bmm.dtype` only on a GPU.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// The same graph, with conversions and a plain product in the place of each of those. Nothing if it has none.
std::optional<Graph> with_widened_products(const Graph& graph);

}  // namespace primref
