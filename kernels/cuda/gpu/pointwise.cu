#include "../device/convert.h"
#include "../device/factories.h"
#include "../device/pointwise.h"
#include "launcher.cuh"

namespace primref::cuda {

template cudaError_t queue(const Pointwise&, cudaStream_t);
template cudaError_t queue(const Where&, cudaStream_t);
template cudaError_t queue(const Convert&, cudaStream_t);
template cudaError_t queue(const Ramp<int64_t>&, cudaStream_t);
template cudaError_t queue(const Ramp<double>&, cudaStream_t);
template cudaError_t queue(const Draw<float>&, cudaStream_t);
template cudaError_t queue(const Draw<double>&, cudaStream_t);

}  // namespace primref::cuda
