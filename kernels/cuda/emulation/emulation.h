// The CUDA backend's plans and kernels, run on the host. This tests their logic. It says nothing about CUB, NVIDIA's
// libraries, the CUDA runtime or the code that NVIDIA's compilers make.
#pragma once

#include <functional>

#include "../machine.h"

namespace primref::cuda {

struct Emulation {
  /// Where its memory claims to be. As the host's, it takes any tensor on the CPU. As a GPU's, it shows a missing copy.
  Device device;
  Thresholds thresholds;
  /// Called for each precompiled kernel that is queued, and for the generated sources before they are compiled.
  std::function<void(const Launch&)> on_launch;
  std::function<void(llvm::ArrayRef<std::string>)> on_compile;
};

std::unique_ptr<Machine> emulated_machine(Emulation settings = {});

}  // namespace primref::cuda
