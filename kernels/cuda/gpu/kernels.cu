#include "compiled.h"

namespace primref::cuda {
namespace {

/// Caps a thread at 64 registers, or at 128 for the bodies that would spill.
template <class Body>
constexpr int kResidentBlocks = 4;
template <class T, int kWidth>
constexpr int kResidentBlocks<FoldRuns<uint64_t, T, kWidth>> = 2;
template <>
constexpr int kResidentBlocks<MakeEntries<uint64_t>> = 2;

// As a grid constant the body is read where it lies, even by a run-time subscript, and never copied to the stack.
template <class Body>
__global__ __launch_bounds__(kBlockThreads, kResidentBlocks<Body>) void kernel(const __grid_constant__ Body body) {
  body(Thread{blockIdx.x, threadIdx.x});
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

}  // namespace

cudaError_t queue(const Launch& launch, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  std::visit([&](const auto& plan) { plan.launch(Launcher{stream, status}); }, launch);
  return status;
}

}  // namespace primref::cuda
