// What a generated kernel has of CUDA. NVRTC compiles it for a GPU, and the host's compiler for the emulation.
//
//     PRIMREF_KERNEL(64, 1) {
//       PRIMREF_SHARED uint32_t of_warp[2];
//       uint32_t sum = thread_number();
//       PRIMREF_UNROLL for (int step = 16; step > 0; step /= 2) sum += shuffle_xor(sum, step);
//       if (thread_number() % 32 == 0) of_warp[thread_number() / 32] = sum;
//       barrier();
//       if (thread_number() == 0) reinterpret_cast<uint32_t*>(arguments.values[0])[block_number()] = of_warp[0] +
//       of_warp[1];
//     }
//
// All threads of a block must reach the same barrier, and all 32 lanes of a warp a shuffle.
#pragma once

#include <primref/functors/platform.h>

namespace primref::cuda {

template <int kCount>
struct KernelArguments {
  uint64_t values[kCount > 0 ? kCount : 1];
};

}  // namespace primref::cuda

#ifdef __CUDACC__

#define PRIMREF_DEVICE __device__ __forceinline__
#define PRIMREF_SHARED __shared__
#define PRIMREF_UNROLL _Pragma("unroll")
#define PRIMREF_KERNEL(threads, argument_count)                        \
  extern "C" __global__ __launch_bounds__(threads) void PRIMREF_ENTRY( \
      const __grid_constant__ KernelArguments<argument_count> arguments)

namespace primref::cuda {

PRIMREF_DEVICE uint32_t block_number() { return blockIdx.x; }
PRIMREF_DEVICE uint32_t thread_number() { return threadIdx.x; }
PRIMREF_DEVICE void barrier() { __syncthreads(); }
/// The value that the lane `own ^ lane_mask` of this warp has given.
PRIMREF_DEVICE uint32_t shuffle_xor(uint32_t value, int lane_mask) { return __shfl_xor_sync(~0U, value, lane_mask); }

}  // namespace primref::cuda

#else

#include "emulated.h"

#define PRIMREF_DEVICE inline
#define PRIMREF_SHARED static
#define PRIMREF_UNROLL
#define PRIMREF_KERNEL(threads, argument_count)                                                                      \
  static void kernel_body(const KernelArguments<argument_count>& arguments);                                         \
  static void run_thread(EmulatedThread* thread, const void* arguments) {                                            \
    running_thread = thread;                                                                                         \
    kernel_body(*static_cast<const KernelArguments<argument_count>*>(arguments));                                    \
  }                                                                                                                  \
  extern "C" __attribute__((visibility("default")))                                                                  \
  const EmulatedKernel PRIMREF_ENTRY{threads, argument_count, run_thread, &shared_memory_start, &shared_memory_end}; \
  static void kernel_body(const KernelArguments<argument_count>& arguments)

namespace primref::cuda {

static EmulatedThread* running_thread;

// The linker's names for the bounds of the static variables without a value, which the shared arrays are among.
extern __attribute__((visibility("hidden"))) char shared_memory_start asm("__bss_start");
extern __attribute__((visibility("hidden"))) char shared_memory_end asm("_end");

inline uint32_t block_number() { return running_thread->block; }
inline uint32_t thread_number() { return running_thread->number; }
inline void barrier(int line = __builtin_LINE()) { running_thread->barrier(line); }
inline uint32_t shuffle_xor(uint32_t value, int lane_mask) { return running_thread->shuffle_xor(value, lane_mask); }

// A precompiled kernel is part of primref, whose own sanitizer must not be replaced.
#ifndef PRIMREF_PRECOMPILED
/// Code that is compiled with -fsanitize=alignment calls this. A GPU faults on such an access, and the host would not.
extern "C" __attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1(void* place, void* /*address*/) {
  struct Place {
    const char* file;
    int line;
  };
  running_thread->misaligned(static_cast<Place*>(place)->file, static_cast<Place*>(place)->line);
}
#endif

}  // namespace primref::cuda

#endif
