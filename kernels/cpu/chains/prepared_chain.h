// What the threads that run a chain share: the size of a block, the order of the steps, and their buffers.
#pragma once

#include "mask_bands.h"
#include "packed_matrices.h"

namespace primref::cpu {

struct PreparedChain {
  PreparedChain(const Chain& chain, int64_t block_bytes);

  /// A scatter's operands are here without its indices.
  Chain chain;
  /// How many rows a block should have.
  int64_t block_rows = 0;
  std::optional<MaskedColumns> masked;
  /// Null unless the mask suits them, and its `where` works in place.
  std::unique_ptr<MaskBands> bands;
  /// The steps to run. Those that a mask's condition needs come first.
  std::vector<size_t> order;
  /// For each step, the buffer that takes its result. Steps share them, so that few lines of the cache are in use.
  std::vector<size_t> buffers;
  std::vector<int64_t> buffer_row_bytes;
  /// For each step that is a product.
  std::vector<std::optional<PackedMatrices>> matrices;
  /// For each step that has taken over a gather.
  Tensors tables;

  /// About how much memory the steps move in all, or what takes as long.
  int64_t traffic = 0;
  /// What the copies of whole arguments take.
  int64_t scratch_bytes = 0;

  bool scatters() const { return chain.steps.back().kind == Chain::Kind::scatter; }
};

}  // namespace primref::cpu
