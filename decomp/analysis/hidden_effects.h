// An op without a schema may write or alias any operand. A pass accepts such an op only where neither a hidden write
// nor a hidden alias could change the result.
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/graph.h>

namespace primref {

/// A target that takes no in-place op and lists an unknown op promises that the op is a pure function.
inline bool is_trusted(const Target& target, const Op& op) { return !op.is_known() && target.lists(op); }

/// For functionalization, after which a write is no longer seen through an alias that the graph doesn't show.
void refuse_writes_to_hidden_aliases(const Graph& graph, const Target& target);
/// For a graph whose views become copies, after which a hidden write to a view no longer reaches its base.
void refuse_hidden_writes_to_views(const Graph& graph, const Target& target);

}  // namespace primref
