// Runs a graph by a plan and on the reference, and compares the two. With PRIMREF_TEST_GPU set, the plan runs on the
// GPU.
#pragma once

#include <random>

#include "host_machine.h"
#include "support/graphs.h"

namespace primref::cuda {

using In = llvm::ArrayRef<Array>;

/// Whole numbers in [low, high), whose sums are exact in any order.
Tensor whole_numbers(std::mt19937& random, DType dtype, const Ints& shape, int low = -3, int high = 4);
std::vector<TracedInput> declared_like(const Tensors& inputs);

CudaBackend& planning_backend(bool has_wide_offsets = false);

/// Runs the executor five times, so that the last run may be a replay. Each must give the reference's outputs, layouts,
/// final inputs and refusal. Returns what each step does.
std::vector<std::string> check_runs(Executor& planned, const Tensors& inputs);

}  // namespace primref::cuda
