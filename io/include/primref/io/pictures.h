// Graphs as pictures, with dtypes and shapes on the edges, and nodes framed by module.
//
//   write_file("model.html", to_html(graph, {.target = Target::accelerator()}));
#pragma once

#include <primref/decomp/decompose.h>

namespace primref {

std::string to_dot(const Graph& graph);

/// Runs Graphviz's `dot`, which must be on the PATH.
std::string to_svg(const Graph& graph);

/// Runs the pass, and returns a self-contained page that shows the graph before and after it.
std::string to_html(const Graph& graph, const DecomposeOptions& options = {}, std::string_view title = "primref");

}  // namespace primref
