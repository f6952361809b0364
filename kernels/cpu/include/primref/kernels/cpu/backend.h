#pragma once

#include <primref/runtime/backend.h>

namespace primref::cpu {

/// The tuned kernels for the host. Their results repeat bit for bit at any number of threads.
Backend& backend();

/// The most threads that one kernel uses; at first, what OpenMP would use. OpenMP's own setting is left alone.
void set_num_threads(int count);
int num_threads();

/// Returns to the system the large blocks that are kept for reuse.
void release_cache();

}  // namespace primref::cpu
