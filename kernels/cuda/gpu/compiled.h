// What nvcc compiles. The CUB calls follow CUB's custom: without scratch memory, they only say how much they need.
#pragma once

#include <cuda_runtime_api.h>

#include "../device/runs.h"

namespace primref::cuda {

/// For each alternative of `Launch`.
template <class Plan>
cudaError_t queue(const Plan& plan, cudaStream_t stream);

/// Swaps the two buffers if the result is in `spare`.
template <class Offset>
cudaError_t queue_sort(void* scratch, size_t& scratch_bytes, Entries<Offset>& entries, Entries<Offset>& spare,
                       int64_t count, int bits, cudaStream_t stream);
cudaError_t queue_running_sum(void* scratch, size_t& scratch_bytes, int64_t* values, int64_t count,
                              cudaStream_t stream);

}  // namespace primref::cuda
