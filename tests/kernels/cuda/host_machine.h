// The emulation as the tests use it.
#pragma once

#include <primref/kernels/cuda/backend.h>

#include "cuda/emulation/emulation.h"
#include "cuda/gpu/nvrtc.h"

namespace primref::cuda {

/// Makes even the smallest call use 64-bit offsets, check a wide gather's indices first, and go to a library.
inline constexpr Thresholds kEverythingIsLarge{.wide_offset = 0, .long_gather = 0, .many_scores = 0};

/// Each launch is appended to `log`, and each generated source to `sources`, if there is one. Where NVRTC is installed,
/// it must compile each source for an H100 too.
inline std::unique_ptr<Machine> host_machine(Thresholds thresholds = {}, std::vector<Launch>* log = nullptr,
                                             std::vector<std::string>* sources = nullptr) {
  const auto on_launch = [log](const Launch& launch) {
    if (log != nullptr) log->push_back(launch);
  };
  const auto on_compile = [sources](llvm::ArrayRef<std::string> given) {
    if (sources != nullptr) llvm::append_range(*sources, given);
    static const bool is_installed = has_nvrtc();
    if (is_installed) images_of(given, 90);
  };
  return emulated_machine({{Device::Type::cuda}, thresholds, on_launch, on_compile});
}

}  // namespace primref::cuda
