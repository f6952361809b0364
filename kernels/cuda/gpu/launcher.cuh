// Turns a plan's body into a kernel. Each .cu file instantiates `queue` for a few plans, so that a change to one
// recompiles little.
#pragma once

#include <cuda_runtime_api.h>

#include "../device/thread.h"

namespace primref::cuda {

/// Caps a thread at 64 registers. A body that would spill has a lower number.
template <class Body>
constexpr int kResidentBlocks = 4;

// As a grid constant the body is read where it lies, even by a run-time subscript, and never copied to the stack.
template <class Body>
__global__ __launch_bounds__(kBlockThreads, kResidentBlocks<Body>) void kernel(const __grid_constant__ Body body) {
  const Thread thread{blockIdx.x, threadIdx.x};
  if constexpr (SharesMemory<Body>) {
    __shared__ typename Body::Shared shared;
    body.prepare(thread, shared);
    __syncthreads();
    body(thread, shared);
    __syncthreads();
    body.finish(thread, shared);
  } else {
    body(thread);
  }
}

struct Launcher {
  cudaStream_t stream;
  cudaError_t& status;

  template <class Body>
  void operator()(const Body& body, uint64_t blocks) const {
    void* argument = const_cast<Body*>(&body);
    if (blocks > INT32_MAX) {
      status = cudaErrorInvalidConfiguration;
    } else if (blocks > 0) {
      status = cudaLaunchKernel(kernel<Body>, static_cast<uint32_t>(blocks), kBlockThreads, &argument, 0, stream);
    }
  }
};

template <class Plan>
cudaError_t queue(const Plan& plan, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  plan.launch(Launcher{stream, status});
  return status;
}

}  // namespace primref::cuda
