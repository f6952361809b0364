#pragma once

#include "../../libraries/libraries.h"
#include "../../machine.h"

namespace primref::cuda {

/// cuBLASLt, cuDNN and cuFFT on a real GPU. Each is loaded by the first problem that needs it.
std::unique_ptr<Libraries> nvidia_libraries(Machine& gpu);

}  // namespace primref::cuda
