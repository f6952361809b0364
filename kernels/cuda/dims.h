// Lists of dims, and the maps that walk them.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <primref/core/error.h>

#include "device/offset_map.h"

namespace primref::cuda {

struct StridedDim {
  int64_t size;
  int64_t stride;
};
/// Outermost first.
using StridedDims = llvm::SmallVector<StridedDim, 6>;

inline int64_t count_of(const StridedDims& dims) {
  int64_t count = 1;
  for (const StridedDim& dim : dims) count *= dim.size;
  return count;
}

inline int64_t last_offset(const StridedDims& dims) {
  int64_t offset = 0;
  for (const StridedDim& dim : dims) offset += (dim.size - 1) * dim.stride;
  return offset;
}

/// Numbers the positions in row-major order. Offsets come out in multiples of `unit`, which must divide every stride.
template <class Offset>
OffsetMap<Offset> offset_map(const StridedDims& dims, int64_t unit = 1) {
  OffsetMap<Offset> map;
  StridedDim merged{1, 0};
  for (const StridedDim& dim : llvm::reverse(dims)) {
    if (dim.size == 1) continue;
    if (merged.size == 1) {
      merged = dim;
    } else if (dim.stride == merged.size * merged.stride) {
      merged.size *= dim.size;
    } else {
      if (map.inner_rank == kMaxDims - 1)
        fail(ErrorKind::unsupported, "the cuda backend takes at most {} dims that cannot be merged", kMaxDims);
      map.inner[map.inner_rank++] = {Divisor<Offset>(merged.size), static_cast<Offset>(merged.stride / unit)};
      merged = dim;
    }
  }
  map.outer_stride = merged.stride / unit;
  return map;
}

}  // namespace primref::cuda
