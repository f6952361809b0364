// Checked calls of the CUDA runtime.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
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
  explicit CurrentGpu(int index) {
    int previous = 0;
    check(cudaGetDevice(&previous), "asking for the current GPU");
    if (previous == index) return;
    if (driver().get_context(&previous_) != CUDA_SUCCESS)
      fail(ErrorKind::system, "CUDA can't name the current context");
    check(cudaSetDevice(index), "choosing a GPU");
    has_switched_ = true;
  }
  CurrentGpu(const CurrentGpu&) = delete;
  /// Choosing the previous GPU again would create a context there. This gives the thread back its own, or none.
  ~CurrentGpu() {
    if (has_switched_) driver().set_context(previous_);
  }

 private:
  /// The runtime has loaded the driver by now. To link it would keep the program from starting without one.
  struct Driver {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    decltype(&cuCtxGetCurrent) get_context = reinterpret_cast<decltype(get_context)>(dlsym(library, "cuCtxGetCurrent"));
    decltype(&cuCtxSetCurrent) set_context = reinterpret_cast<decltype(set_context)>(dlsym(library, "cuCtxSetCurrent"));
  };
  static const Driver& driver() {
    static const Driver loaded;
    return loaded;
  }

  CUcontext previous_ = nullptr;
  bool has_switched_ = false;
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
