// Checked calls of the CUDA runtime and the driver.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <primref/core/error.h>

#include "loader.h"

namespace primref::cuda {

inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  // Otherwise the runtime would repeat the error to the next caller who asks, as CUB does.
  cudaGetLastError();
  fail(ErrorKind::system, "CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

/// Ignores an error, for a destructor. A failure of the device itself is sticky, so the next checked call reports it.
inline void dismiss(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

/// The driver is loaded at run time, because linking to it would keep the program from starting on a machine without a
/// driver.
struct Driver {
  SharedLibrary library{"libcuda.so.1", ""};
  PRIMREF_LOADED(cuCtxGetCurrent);
  PRIMREF_LOADED(cuCtxSetCurrent);
  PRIMREF_LOADED(cuGetErrorString);
  PRIMREF_LOADED(cuLaunchKernel);
  PRIMREF_LOADED(cuModuleGetFunction);
  PRIMREF_LOADED(cuModuleLoadData);
};
inline const Driver& driver() { return loaded<Driver>(); }

inline void check(CUresult status, std::string_view doing) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver().cuGetErrorString(status, &reason);
  fail(ErrorKind::system, "CUDA failed while {}: {}", doing, reason != nullptr ? reason : "an unknown error");
}

/// Makes a GPU the calling thread's current one for a while.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index) {
    int previous = 0;
    check(cudaGetDevice(&previous), "asking for the current GPU");
    check(driver().cuCtxGetCurrent(&previous_), "asking for the current context");
    // A new thread has no current context. The runtime's calls would bind a context by themselves, but the driver's
    // calls do not.
    if (previous == index && previous_ != nullptr) return;
    check(cudaSetDevice(index), "choosing a GPU");
    has_switched_ = previous != index;
  }
  CurrentGpu(const CurrentGpu&) = delete;
  /// `cudaSetDevice` on the previous GPU would create a context there. So this restores the thread's previous context,
  /// which may be null.
  ~CurrentGpu() {
    if (has_switched_) driver().cuCtxSetCurrent(previous_);
  }

 private:
  CUcontext previous_ = nullptr;
  bool has_switched_ = false;
};

class Event {
 public:
  Event() { check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event"); }
  Event(const Event&) = delete;
  ~Event() { dismiss(cudaEventDestroy(event_)); }

  void record(cudaStream_t stream, unsigned flags = cudaEventRecordDefault) {
    check(cudaEventRecordWithFlags(event_, stream, flags), "recording an event");
  }
  void wait() { check(cudaEventSynchronize(event_), "waiting for the GPU"); }
  void hold(cudaStream_t stream) { check(cudaStreamWaitEvent(stream, event_), "making a stream wait"); }

 private:
  cudaEvent_t event_ = nullptr;
};

}  // namespace primref::cuda
