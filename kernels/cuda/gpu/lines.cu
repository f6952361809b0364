#include "../device/order.h"
#include "../device/reduce.h"
#include "launcher.cuh"

namespace primref::cuda {

template <>
constexpr int kResidentBlocks<ReduceFrom<int8_t>> = 3;
template <>
constexpr int kResidentBlocks<ReduceFrom<int16_t>> = 3;

template cudaError_t queue(const Reduce&, cudaStream_t);
template cudaError_t queue(const Scan<int64_t>&, cudaStream_t);
template cudaError_t queue(const Scan<double>&, cudaStream_t);
template cudaError_t queue(const Scan<ComplexOf<double>>&, cudaStream_t);
template cudaError_t queue(const MakeKeys<uint32_t>&, cudaStream_t);
template cudaError_t queue(const MakeKeys<uint64_t>&, cudaStream_t);
template cudaError_t queue(const KeyByLine<uint32_t>&, cudaStream_t);
template cudaError_t queue(const KeyByLine<uint64_t>&, cudaStream_t);
template cudaError_t queue(const RankInLines<uint32_t>&, cudaStream_t);
template cudaError_t queue(const RankInLines<uint64_t>&, cudaStream_t);
template cudaError_t queue(const WriteInOrder<uint32_t>&, cudaStream_t);
template cudaError_t queue(const WriteInOrder<uint64_t>&, cudaStream_t);

}  // namespace primref::cuda
