// What `run --profile` prints.
#pragma once

#include <primref/runtime/executor.h>

namespace primref::cli {

/// A line for each chain, and one for each op of the nodes that ran alone. The slowest come first.
void print_profile(llvm::ArrayRef<Cost> costs);

}  // namespace primref::cli
