// Random targets, to test the pass on what a user's own may be.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// The text of a target file. It keeps, drops and limits ops that the graph has or is lowered to, so that it matters to
/// the graph, which need not fit it. It is the same for the same arguments, on any machine.
std::string draw_target(const Graph& graph, uint64_t seed, uint64_t number);

}  // namespace primref
