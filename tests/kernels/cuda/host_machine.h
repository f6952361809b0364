// The CUDA backend's plans and kernel bodies, run on the host one thread after another. This tests their logic. It says
// nothing about CUB, the CUDA runtime, nvcc's code or races.
#pragma once

#include <primref/kernels/cuda/backend.h>

#include "cuda/machine.h"

namespace primref::cuda {

/// Makes even the smallest call use 64-bit offsets, and check a wide gather's indices first.
inline constexpr Thresholds kEverythingIsLarge{.wide_offset = 0, .long_gather = 0};

/// Each launch is appended to `log`, if there is one.
std::unique_ptr<Machine> host_machine(Thresholds thresholds = {}, std::vector<Launch>* log = nullptr);

}  // namespace primref::cuda
