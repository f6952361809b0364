// The forms that a graph has between passes.
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/graph.h>

namespace primref {

/// A set of these.
using Forms = unsigned;
/// The target takes every op, apart from those that pass through and those that a later pass removes.
inline constexpr Forms kLowered = 1U << 0;
/// No node writes.
inline constexpr Forms kFunctional = 1U << 1;
/// Clean-up has nothing left to remove.
inline constexpr Forms kClean = 1U << 2;
/// No value aliases another.
inline constexpr Forms kValueOnly = 1U << 3;
/// No node leaves anything implied. The verifier can tell only once the graph is value-only too.
inline constexpr Forms kExplicit = 1U << 4;

/// Whether the graph has a node that is not lowered, in the sense above.
bool has_ops_to_lower(const Graph& graph, const Target& target);

/// Runs the verifier and the meta evaluator, and checks the forms. A failure is a defect of the pass that ran last.
void verify_forms(const Graph& graph, Forms forms, const Target& target);

}  // namespace primref
