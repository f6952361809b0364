#include "../device/bags.h"
#include "../device/compact.h"
#include "../device/move.h"
#include "../device/rows.h"
#include "launcher.cuh"

namespace primref::cuda {

template cudaError_t queue(const CheckIndices<uint32_t>&, cudaStream_t);
template cudaError_t queue(const CheckIndices<uint64_t>&, cudaStream_t);
template cudaError_t queue(const Move<uint32_t>&, cudaStream_t);
template cudaError_t queue(const Move<uint64_t>&, cudaStream_t);
template cudaError_t queue(const MoveRows&, cudaStream_t);
template cudaError_t queue(const Compact<uint32_t>&, cudaStream_t);
template cudaError_t queue(const Compact<uint64_t>&, cudaStream_t);
template cudaError_t queue(const PackMask&, cudaStream_t);
template cudaError_t queue(const SurveyBags&, cudaStream_t);
template cudaError_t queue(const ReduceBags&, cudaStream_t);
template cudaError_t queue(const Fill&, cudaStream_t);

}  // namespace primref::cuda
