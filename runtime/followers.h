// A *follower* is the only reader of the node before it, and gives a result of the same layout, as an activation does
// after a convolution. A backend may run a node and its followers as one kernel.
#pragma once

#include <primref/graph/graph.h>
#include <primref/runtime/eager_builder.h>

namespace primref {

/// Asks the backend to fuse the first node with some of the others, its followers. `resolve` gives the value of any
/// argument that none of these nodes makes. The result has been allocated.
std::optional<FusedCalls> fuse_followers(EagerBuilder& builder, llvm::ArrayRef<Node> nodes,
                                         llvm::function_ref<Value(const Value&)> resolve);

}  // namespace primref
