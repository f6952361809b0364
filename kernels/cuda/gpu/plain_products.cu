#include "../device/dense/plain_products.h"
#include "launcher.cuh"

namespace primref::cuda {

template cudaError_t queue(const PlainProduct&, cudaStream_t);
template cudaError_t queue(const PlainConvolution&, cudaStream_t);

}  // namespace primref::cuda
