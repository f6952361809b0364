// An in-place shape op is a view to every pass, since passes are free to let one handle stand for two equal ones. Only
// an op that reshapes the caller's own handle must stay, and it can wait until the end.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// The graph with views in place of its in-place shape ops, or nothing if it has none.
std::optional<Graph> without_in_place_shapes(const Graph& graph);

/// Appends to `result` the ops by which `source` leaves its inputs with other layouts.
void reshape_inputs_last(Graph& result, const Graph& source);

/// For a graph that is to have no effect but its results and its mutations.
void refuse_input_reshapes(const Graph& graph);

}  // namespace primref
