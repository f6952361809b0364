// The built-in backends, by name or by device.
//
//   Executor executor(load_graph("model.pt2"), backend_named("cpu"));
#pragma once

#include <primref/runtime/backend.h>

namespace primref {

/// "reference", "cpu", "cuda", "cuda:1" for another GPU, or "cuda-emulated". An error says why one is not to be had.
Backend& backend_named(std::string_view name);
/// The tuned backend for tensors on a device.
Backend& backend_for(Device device);

}  // namespace primref
