// No runtime computes with complex tensors, so the model has only their parts.
#pragma once

#include <primref/io/onnx.h>

namespace primref::onnx {

/// Takes a graph that is lowered for the profile. Each complex input, weight and output becomes a real one with a last
/// dim of 2, as with `torch.onnx`.
Graph without_complex_values(Graph graph, const OnnxOptions& options);

/// The profile's target, less its complex dtypes.
Target real_target(const OnnxProfile& profile);

}  // namespace primref::onnx
