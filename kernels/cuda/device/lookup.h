// Reading and checking indices.
#pragma once

#include "alarm.h"
#include "offset_map.h"

namespace primref::cuda {

/// An int32 or int64 tensor, read as it is.
struct Indices {
  void* data = nullptr;
  bool is_int32 = false;

  PRIMREF_DEVICE int64_t operator[](uint64_t at) const {
    return is_int32 ? static_cast<const int32_t*>(data)[at] : static_cast<const int64_t*>(data)[at];
  }
  PRIMREF_DEVICE void set(uint64_t at, int64_t value) const {
    if (is_int32) {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(value);
    } else {
      static_cast<int64_t*>(data)[at] = value;
    }
  }
  /// One branch for the whole batch lets its loads go out together.
  template <class Offset>
  PRIMREF_DEVICE Batch<int64_t> operator[](const Batch<Offset>& at) const {
    Batch<int64_t> values;
    if (is_int32) {
      for (int k = 0; k < kBatchItems; ++k) values[k] = static_cast<const int32_t*>(data)[at[k]];
    } else {
      for (int k = 0; k < kBatchItems; ++k) values[k] = static_cast<const int64_t*>(data)[at[k]];
    }
    return values;
  }
};

inline constexpr int kMaxAxes = 8;

/// From an item's number to its place in an indexed tensor.
template <class Offset>
struct Lookup {
  struct Axis {
    Indices indices;
    int64_t low = 0;
    int64_t high = 0;
    Offset stride = 0;
    OffsetMap<Offset> in_indices;
  };
  struct Found {
    Batch<Offset> offsets;
    bool in_range;
  };

  Alarm alarm;
  int axis_count = 0;
  /// The part of the offset that no index decides.
  OffsetMap<Offset> unindexed;
  std::array<Axis, kMaxAxes> axes;

  /// An index that is out of range raises the alarm and counts as 0, so every offset is safe to read.
  PRIMREF_DEVICE Found operator()(const Batch<Offset>& items) const {
    Found found{unindexed(items), true};
    PRIMREF_KEEP_LOOP
    for (int a = 0; a < axis_count; ++a) {
      const Axis& axis = axes[a];
      const Batch<int64_t> values = axis.indices[axis.in_indices(items)];
      for (int k = 0; k < kBatchItems; ++k) {
        const bool in_range = values[k] >= axis.low && values[k] < axis.high;
        const Offset position = static_cast<Offset>(values[k]) + static_cast<Offset>(values[k] < 0 ? axis.high : 0);
        found.offsets[k] += in_range ? position * axis.stride : 0;
        found.in_range &= in_range;
      }
    }
    if (!found.in_range) alarm.raise();
    return found;
  }
};

/// Only checks.
template <class Offset>
struct CheckIndices {
  Offset count;
  Lookup<Offset> lookup;

  PRIMREF_DEVICE void operator()(Thread thread) const { lookup(thread.batch(count)); }
  void launch(auto run) const { run(*this, blocks_for_batches(count)); }
};

}  // namespace primref::cuda
