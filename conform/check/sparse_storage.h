// Storages of many gigabytes that take a few pages of memory, for small tensors with huge strides.
#pragma once

#include <primref/core/tensor.h>

#include <vector>

namespace primref {

struct ByteRange {
  int64_t start;
  int64_t bytes;
};

/// Addresses that read as zeros, and get memory only where they are written. Copies keep only the `used` ranges.
Storage sparse_storage(int64_t bytes, std::vector<ByteRange> used = {});
bool is_sparse(const Storage& storage);
inline bool has_huge_strides(const Tensor& tensor) { return is_sparse(*tensor.storage()); }
/// The ranges that a sparse storage uses. Any other storage has a single range, with all its bytes.
llvm::SmallVector<ByteRange, 1> used_ranges(const Storage& storage);

/// The same values at these strides, on a sparse storage.
Tensor spread_out(const Tensor& values, const Shape& strides);

}  // namespace primref
