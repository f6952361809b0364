// Where gradients stop, for a graph on its way to PyTorch and back.
//
//   const Graph for_pytorch = graph.is_differentiable ? graph : with_outputs_detached(graph);
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Whether the op is `detach` in any of its forms.
bool is_detach(const Op& op);

/// For a graph that is not `is_differentiable`. A backward pass through the result is an error, where it would have
/// given other gradients than the model's.
Graph with_outputs_detached(const Graph& graph);

/// Whether `with_outputs_detached` has added the node.
bool detaches_an_output(const Origin& origin);

}  // namespace primref
