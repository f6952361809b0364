// Runs the steps of a compiled graph, and replays them as CUDA graphs once their addresses repeat.
#pragma once

#include <primref/kernels/cuda/backend.h>
#include <primref/runtime/plan.h>

namespace primref::cuda::compiler {

/// The explicit form, and the refs that a library does whole.
const Target& compiled_target();

std::unique_ptr<Plan> compiled_plan(const PlanRequest& request, CudaBackend& backend);

}  // namespace primref::cuda::compiler
