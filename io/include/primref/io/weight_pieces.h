// Weights that a writer can copy to its file without holding them in memory.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

using ByteSink = llvm::function_ref<void(std::string_view piece)>;

/// Weights whose bytes `pieces` hands to a sink, in order.
Weights weights_in_pieces(int64_t bytes, std::function<void(ByteSink)> pieces);

/// Hands over all their bytes. Weights that were not made by `weights_in_pieces` are loaded whole.
void for_each_piece(const Weights& weights, ByteSink sink);

}  // namespace primref
