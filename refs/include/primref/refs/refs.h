// The registry of built-in ops.
//
//   const Op& op = builtin_ops().at("aten.index_add_.default");
#pragma once

#include <primref/graph/registry.h>

namespace primref {

/// Every op that primref knows: the prims and the refs.
const Registry& builtin_ops();
/// The ops that the graph was built from.
const Registry& ops_for(const Graph& graph);

}  // namespace primref
