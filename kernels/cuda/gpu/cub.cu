#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/version.cuh>

#include "compiled.h"

namespace primref::cuda {

template <class Offset>
cudaError_t queue_sort(void* scratch, size_t& scratch_bytes, Entries<Offset>& entries, Entries<Offset>& spare,
                       int64_t count, int bits, cudaStream_t stream) {
  cub::DoubleBuffer<Offset> keys(entries.keys, spare.keys);
  cub::DoubleBuffer<Offset> payloads(entries.payloads, spare.payloads);
  const cudaError_t status = cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, payloads,
                                                             static_cast<Offset>(count), 0, bits, stream);
  entries = {keys.Current(), payloads.Current()};
  spare = {keys.Alternate(), payloads.Alternate()};
  return status;
}

template cudaError_t queue_sort(void*, size_t&, Entries<uint32_t>&, Entries<uint32_t>&, int64_t, int, cudaStream_t);
template cudaError_t queue_sort(void*, size_t&, Entries<uint64_t>&, Entries<uint64_t>&, int64_t, int, cudaStream_t);

cudaError_t queue_running_sum(void* scratch, size_t& scratch_bytes, int64_t* values, int64_t count,
                              cudaStream_t stream) {
  // An older CUB takes the count as an int.
  if (CUB_VERSION < 200800 && count > INT32_MAX) return cudaErrorInvalidValue;
  return cub::DeviceScan::InclusiveSum(scratch, scratch_bytes, values, values, count, stream);
}

}  // namespace primref::cuda
