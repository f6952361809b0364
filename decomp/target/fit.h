// Legality: whether one call fits a target. Lowering, the legalize loop and `check` all ask here.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/value_facts.h"

namespace primref {

/// In the order in which the pass removes them.
enum class Obstacle : uint8_t {
  op,
  limit,
  rank,
  mask,
  half_sum,
  no_common_index_dtype,
  index_dtype,
  negatives,
  /// Narrowing to int32 would change the call's meaning.
  int64,
  unstated_refusal,
  mutation
};

struct Violation {
  Obstacle obstacle;
  /// The index or mask at fault, if one is.
  Tensor tensor;
};

using Violations = llvm::SmallVector<Violation, 2>;
Violations violations(const Target& target, const Call& call, bool in_range, const ValueFacts& facts);
/// Whether lowering may find anything to do. It is much quicker than lowering.
bool has_illegal_nodes(const Graph& graph, const Target& target);
bool has_int64(llvm::ArrayRef<Value> values);
/// Whether some result shares the storage of an operand.
bool gives_view(const Node& node);
/// The most dims among these values.
int64_t highest_rank(const Args& args, const Results& results);

/// Whether the pass leaves the op in the graph even if the target doesn't list it, for `check` to report: an unknown
/// op, control flow that the target hasn't ruled out, and a last reshaping of the caller's handle.
bool passes_through(const Target& target, const Op& op);
/// Whether a later pass removes the op together with the layouts, so that the target need not list it.
bool goes_with_layouts(const Target& target, const Op& op);

}  // namespace primref
