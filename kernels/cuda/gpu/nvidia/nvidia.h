#pragma once

#include "../../libraries/libraries.h"
#include "../../machine.h"

namespace primref::cuda {

/// cuBLASLt, cuDNN and cuFFT on a real GPU. Each is loaded by the first problem that needs it.
std::unique_ptr<Libraries> nvidia_libraries(Machine& gpu);

// These give null for a problem that the library declines. The GPU must be the current one.
std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const ProductProblem& problem);
std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const ConvolutionProblem& problem);
std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const AttentionProblem& problem);
std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const TransformProblem& problem);

}  // namespace primref::cuda
