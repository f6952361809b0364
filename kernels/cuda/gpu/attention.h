#pragma once

#include <cuda_runtime_api.h>

namespace primref::cuda {

struct Attend;

cudaError_t queue_attention(const Attend& call, cudaStream_t stream);

}  // namespace primref::cuda
