#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "../device/emulated.h"

namespace primref::cuda {

/// Runs a generated kernel's blocks one after another, and each block's threads as fibers that meet at barriers and
/// shuffles. The order is one that a GPU may take and a faulty kernel does not expect: the last block comes first,
/// warps and lanes are shuffled, and a warp runs on to its next barrier before another starts. Shared memory starts as
/// junk. What would hang or fault a GPU is an error.
void run_grid(const EmulatedKernel& kernel, uint32_t blocks, uint32_t threads, llvm::ArrayRef<uint64_t> arguments);

}  // namespace primref::cuda
