#pragma once

#include <primref/runtime/backend.h>

namespace primref::cpu {

/// The tuned kernels for the host. Their results repeat bit for bit at any number of threads.
Backend& backend();

/// The most threads that one kernel uses; at first, what OpenMP would use, within a container's CPU quota.
/// OpenMP's own setting is left alone.
void set_num_threads(int count);
int num_threads();
/// From here on, a forked child uses one thread. The kernels ask for this when they first start threads. Ask sooner if
/// another library in the process uses OpenMP.
void use_one_thread_after_fork();

/// Large blocks of memory are kept for reuse when their tensors are freed, up to so many bytes in all.
inline constexpr int64_t kCacheCap = int64_t{1} << 30;
int64_t cached_bytes();
void release_cache();

}  // namespace primref::cpu
