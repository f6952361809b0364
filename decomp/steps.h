// The steps that only some targets call for. Each takes a graph without mutation.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// A custom op without results is there for what it writes.
bool writes_in_place(const Node& node);

bool has_addresses(const Graph& graph);
/// Replaces `as_strided` by an index into its storage's first value, and `empty_strided` by zeros.
Graph without_addresses(const Graph& graph);
/// Replaces views by their `_copy` twins, and drops copies that only change a layout.
Graph without_layouts(const Graph& graph);
/// Replaces int64 by int32, and leaves the conversions at the graph's edges to the host.
Graph narrow(const Graph& graph);
/// Replaces the asserts by one more output, and keeps every index in range whatever that says.
Graph with_verdict(const Graph& graph);

}  // namespace primref
