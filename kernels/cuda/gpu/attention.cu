#include "../device/dense/attention_tiles.h"
#include "attention.h"

namespace primref::cuda {
namespace {

template <class Body>
__global__ __launch_bounds__(Body::kThreads, Body::kResidentBlocks) void kernel(const __grid_constant__ Body body) {
  extern __shared__ Quad shared[];
  body(shared);
}

struct Launcher {
  cudaStream_t stream;
  cudaError_t& status;

  template <class Body>
  void operator()(const Body& body, int64_t blocks) const {
    constexpr int kSharedBytes = Body::kSharedQuads * sizeof(Quad);
    void* argument = const_cast<Body*>(&body);
    if (status == cudaSuccess && kSharedBytes > 0)
      status = cudaFuncSetAttribute(kernel<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
    if (status == cudaSuccess)
      status = cudaLaunchKernel(kernel<Body>, static_cast<uint32_t>(blocks), Body::kThreads, &argument, kSharedBytes,
                                stream);
  }
};

}  // namespace

cudaError_t queue_attention(const Attend& call, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  launch_attention(call, Launcher{stream, status});
  return status;
}

}  // namespace primref::cuda
