// Control flow whose regions write to their operands, in functional form.
#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

struct RegionOutcome {
  Results results;
  /// The new value of each operand in `written`. It is absent for one that a loop carries.
  Tensors operands;
};

/// `node` is a `cond` or a `while_loop` whose regions are functional, with their writes under `mutations`. Calls it
/// with those writes as further results. `written` has positions among the regions' inputs.
RegionOutcome call_with_writes_as_results(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> written);

}  // namespace primref
