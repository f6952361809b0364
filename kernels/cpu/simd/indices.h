// Reading indices, in the dtype that they have.
#pragma once

#include "batch.h"

namespace primref::cpu {

/// Points at int32 or int64 elements.
struct IndexPointer {
  const void* data;
  bool is_wide;

  int64_t element_size() const { return is_wide ? 8 : 4; }
  int64_t operator[](int64_t i) const {
    return is_wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
  IndexPointer operator+(int64_t i) const {
    return {static_cast<const std::byte*>(data) + i * element_size(), is_wide};
  }
};

/// An index, and the dim of a table that it points into.
struct Lookup {
  IndexPointer index;
  int64_t extent;
  int64_t stride;
  /// Whether a negative index counts from the end.
  bool wraps;
};

/// Whether `count` indices, `step` apart, all lie in [least, most].
bool all_within(IndexPointer index, int64_t step, int64_t count, int64_t least, int64_t most);

/// `sums[i] = addends[i] + ` the offset that index `start + i * step` stands for. False if one is out of range.
bool add_offsets(const Lookup& lookup, int64_t start, int64_t step, int64_t count, const int64_t* addends,
                 int64_t* sums);

/// Keeps the rows whose offset in `batch.to` lies in [begin, end). Their offsets go to `to` and `from`.
void keep_rows(Batch& batch, int64_t begin, int64_t end, int64_t* to, int64_t* from);

}  // namespace primref::cpu
