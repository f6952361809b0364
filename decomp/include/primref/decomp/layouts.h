// A graph declares the layouts of its example's inputs, and callers may pass others.
//
//   note_layout_needs(graph);
//   const Graph for_pytorch = with_layout_guards(graph).value_or(graph);
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Sets the `layout_need` of each input on whose layout the values depend, so that no other layout is copied into the
/// declared one. Reading an export calls it.
void note_layout_needs(Graph& graph);

/// PyTorch runs a graph on whatever layouts it is given. This adds the nodes that do what primref's executor does: an
/// input is copied into its declared layout if some node counts on that, and is refused where a copy would not do.
/// Nothing if the graph needs neither.
std::optional<Graph> with_layout_guards(const Graph& graph);

/// For a node that `with_layout_guards` has added, the need of the input that it guards.
std::optional<LayoutNeed> guarded_need(const Origin& origin);

}  // namespace primref
