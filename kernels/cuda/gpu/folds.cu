#include "../device/exact_sums.h"
#include "../device/fold.h"
#include "launcher.cuh"

namespace primref::cuda {

template <class T, int kWidth>
constexpr int kResidentBlocks<FoldRuns<uint64_t, T, kWidth>> = 2;
template <>
constexpr int kResidentBlocks<MakeEntries<uint64_t>> = 2;

template cudaError_t queue(const AddToLimbs&, cudaStream_t);
template cudaError_t queue(const AddLimbsToTargets&, cudaStream_t);
template cudaError_t queue(const MakeEntries<uint32_t>&, cudaStream_t);
template cudaError_t queue(const MakeEntries<uint64_t>&, cudaStream_t);
template cudaError_t queue(const FindRuns<uint32_t>&, cudaStream_t);
template cudaError_t queue(const FindRuns<uint64_t>&, cudaStream_t);
template cudaError_t queue(const Fold<uint32_t>&, cudaStream_t);
template cudaError_t queue(const Fold<uint64_t>&, cudaStream_t);

}  // namespace primref::cuda
