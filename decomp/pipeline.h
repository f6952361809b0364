// Runs passes, and brings the graph into the forms that each needs.
#pragma once

#include <primref/decomp/decompose.h>

namespace primref {

/// The caller's options, with a normalized target that has all that bears on it, and with `fold` decided.
using Job = DecomposeOptions;
/// Nothing if a pass has found nothing to do.
using Outcome = std::optional<Graph>;

/// A set of these. A target with mutation needs no functional graph, and only an explicit target an explicit one.
using Forms = unsigned;
/// No rule would bring a node closer to the target.
inline constexpr Forms kLegal = 1U << 0;
/// No node writes.
inline constexpr Forms kFunctional = 1U << 1;
/// Clean-up has nothing left to remove.
inline constexpr Forms kClean = 1U << 2;
/// No node leaves anything implied. The verifier can tell only once the graph is value-only too.
inline constexpr Forms kExplicit = 1U << 3;
/// No value aliases another.
inline constexpr Forms kValueOnly = 1U << 4;

/// The graph, lowered as far as it can be. It may still have nodes that don't fit the target.
Graph run_pipeline(const Graph& source, const Job& job);
/// Lowers a graph for an explicit target, and expands the calls that `must_expand` picks although that lists them.
Graph in_explicit_form(const Graph& graph, const Job& job, llvm::function_ref<bool(const Call&)> must_expand);

/// Runs the passes that take only explicit graphs, if the target needs any.
Outcome by_way_of_explicit_form(const Graph& graph, const Job& job);
bool needs_padding(const Graph& graph, const Job& job);

}  // namespace primref
