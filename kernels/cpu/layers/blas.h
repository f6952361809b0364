// OpenBLAS's own threading would change the order of the sums with the number of threads. So work is cut into tiles
// that the shapes alone decide, and each tile makes single-threaded calls.
#pragma once

#include <cblas.h>
#include <omp.h>

#include "support/parallel.h"

namespace primref::cpu {

inline int blas_threads(int64_t tiles, int64_t multiplications) {
  // So many multiplications take about as long as moving a byte.
  constexpr int64_t kProductsPerByte = 4;
  return tiles == 1 ? 1 : threads_for(multiplications / kProductsPerByte);
}

/// `work` must not throw.
inline void for_each_blas_tile(int64_t tiles, int threads, llvm::function_ref<void(int64_t)> work) {
  // A build of OpenBLAS on pthreads has one setting for the whole process.
  if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(1);
  if (threads > 1) use_one_thread_after_fork();
#pragma omp parallel num_threads(threads)
  {
    // OpenBLAS reads this setting, which ends with the region.
    omp_set_num_threads(1);
#pragma omp for schedule(dynamic)
    for (int64_t tile = 0; tile < tiles; ++tile) work(tile);
  }
}

}  // namespace primref::cpu
