// How the emulation and a generated kernel that was compiled for the host call each other.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

namespace primref::cuda {

/// The thread that is running. Other threads may run before a call returns.
class EmulatedThread {
 public:
  virtual void barrier(int line) = 0;
  virtual uint32_t shuffle_xor(uint32_t value, int lane_mask) = 0;
  /// Ends the launch with an error.
  virtual void misaligned(const char* file, int line) = 0;

  uint32_t block = 0;
  uint32_t number = 0;

 protected:
  ~EmulatedThread() = default;
};

struct EmulatedKernel {
  uint32_t most_threads;
  uint32_t argument_count;
  void (*run_thread)(EmulatedThread* thread, const void* arguments);
  char* shared_memory_start;
  char* shared_memory_end;
};

}  // namespace primref::cuda
