// What the calls of all of NVIDIA's libraries have in common.
#pragma once

#include <library_types.h>

#include "../../libraries/libraries.h"
#include "../../machine.h"
#include "../calls.h"

namespace primref::cuda {

class GpuCall : public LibraryCall, public std::enable_shared_from_this<GpuCall> {
 public:
  explicit GpuCall(Machine& gpu) : gpu_(gpu) {}

  void run(llvm::ArrayRef<void*> tensors, void* workspace) const final {
    const CurrentGpu current(gpu_.device.index);
    auto* const stream = static_cast<cudaStream_t>(gpu_.stream());
    cudaStreamCaptureStatus capture{};
    check(cudaStreamIsCapturing(stream, &capture), "asking whether a stream is recording");
    const std::lock_guard lock(mutex_);
    if (capture != cudaStreamCaptureStatusNone) kept_for_recordings_ = shared_from_this();
    queue(tensors, workspace, stream);
  }

 private:
  /// Runs under `mutex_`, since the libraries store some of a run's addresses in the plan.
  virtual void queue(llvm::ArrayRef<void*> tensors, void* workspace, cudaStream_t stream) const = 0;

  Machine& gpu_;
  mutable std::mutex mutex_;
  /// A recording uses the plan's kernels and tables without owning them, so a call that was recorded is never freed.
  mutable std::shared_ptr<const GpuCall> kept_for_recordings_;
};

/// A library's handle belongs to the GPU that was current when it was made. It lives as long as the process.
template <class Handle>
Handle& handle_for(const Machine& gpu) {
  static std::mutex mutex;
  static auto& by_gpu = *new std::map<int, Handle>;
  const std::lock_guard lock(mutex);
  return by_gpu[gpu.device.index];
}

inline cudaDataType data_type_of(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::float16: return CUDA_R_16F;
    case DType::bfloat16: return CUDA_R_16BF;
    case DType::float32: return CUDA_R_32F;
    case DType::float64: return CUDA_R_64F;
    case DType::complex64: return CUDA_C_32F;
    case DType::complex128: return CUDA_C_64F;
    default: fail(ErrorKind::unsupported, "NVIDIA's libraries take no {}", dtype);
  }  // clang-format on
}

}  // namespace primref::cuda
