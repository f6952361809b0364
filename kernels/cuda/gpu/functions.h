#pragma once

#include <llvm/ADT/StringMap.h>

#include <mutex>

#include "../machine.h"

namespace primref::cuda {

/// The generated kernels that one GPU has loaded, by their sources. They stay loaded, since work that is queued or
/// recorded may still need them.
class GpuFunctions {
 public:
  explicit GpuFunctions(Machine& gpu) : gpu_(gpu) {}

  std::vector<std::shared_ptr<const Function>> compile(llvm::ArrayRef<std::string> sources);

 private:
  Machine& gpu_;
  std::mutex mutex_;
  llvm::StringMap<std::shared_ptr<const Function>> loaded_;
};

}  // namespace primref::cuda
