#pragma once

#include <memory>
#include <string>
#include <vector>

#include "../generated.h"

namespace primref::cuda {

/// Builds generated sources with the C++ compiler that primref was built with, under ASan if primref is. Those that the
/// disk cache lacks go into one shared library, unoptimised, since most kernels of a test run once.
std::vector<std::shared_ptr<const Function>> compile_for_host(llvm::ArrayRef<std::string> sources);

}  // namespace primref::cuda
