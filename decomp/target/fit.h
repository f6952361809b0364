// Whether one call fits a target. The pass and `check` both ask here.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/index_facts.h"

namespace primref {

/// In the order in which the pass removes them.
enum class Obstacle : uint8_t { op, limit, mask, half_sum, no_common_index_dtype, index_dtype, negatives, mutation };

struct Hindrance {
  Obstacle obstacle;
  /// The index or mask at fault, if one is.
  Tensor tensor;
};

using Hindrances = llvm::SmallVector<Hindrance, 2>;
Hindrances obstacles(const Target& target, const Call& call, bool in_range, const IndexFacts& facts);

/// Whether a parameter holds indices, masks or the offsets of bags.
bool holds_indices(const Op& op, size_t position);

}  // namespace primref
