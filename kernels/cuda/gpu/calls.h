// Checked calls of the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>
#include <primref/core/error.h>

namespace primref::cuda {

inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  // Otherwise the runtime would repeat the error to the next caller who asks, as CUB does.
  cudaGetLastError();
  fail(ErrorKind::system, "CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

/// For a destructor, which has nobody to tell. A failure of the device itself lasts, so the next checked call reports
/// it.
inline void dismiss(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

/// Makes a GPU the calling thread's current one for a while.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "asking for the current GPU");
    if (previous_ != index_) check(cudaSetDevice(index_), "choosing a GPU");
  }
  CurrentGpu(const CurrentGpu&) = delete;
  ~CurrentGpu() {
    if (previous_ != index_) dismiss(cudaSetDevice(previous_));
  }

 private:
  int index_;
  int previous_ = 0;
};

class Event {
 public:
  Event() { check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event"); }
  Event(const Event&) = delete;
  ~Event() { dismiss(cudaEventDestroy(event_)); }

  void record(cudaStream_t stream) { check(cudaEventRecord(event_, stream), "recording an event"); }
  void wait() { check(cudaEventSynchronize(event_), "waiting for the GPU"); }
  void hold(cudaStream_t stream) { check(cudaStreamWaitEvent(stream, event_), "making a stream wait"); }

 private:
  cudaEvent_t event_ = nullptr;
};

}  // namespace primref::cuda
