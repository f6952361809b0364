// The unit of work of the innermost loops: rows whose places are already known.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace primref::cpu {

inline constexpr int64_t kCacheLine = 64;
/// The offsets of so many rows stay in the first-level cache.
inline constexpr int64_t kBatchRows = 512;

/// Element `j` of row `i` is `offsets[i] + j * step` elements from `data`.
struct Rows {
  std::byte* data;
  const int64_t* offsets;
  int64_t step;

  template <class T>
  T* at(int64_t i) const {
    return reinterpret_cast<T*>(data) + offsets[i];
  }
};

/// The offsets of a batch of evenly spaced rows, of which there are `count` in all.
inline void fill_ramp(int64_t* offsets, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < std::min(count, kBatchRows); ++i) offsets[i] = i * stride;
}

struct Batch {
  Rows to;
  Rows from;
  int64_t count;
  int64_t width;
};

/// What becomes of a value and the element that it is sent to.
enum class Combine : uint8_t { replace, sum, prod, mean, amax, amin };

/// Copies or combines each row of `from` into the same row of `to`, in order.
using Mover = void (*)(const Batch&);

/// How to fetch scattered rows of one size before they are needed.
class Lookahead {
 public:
  explicit Lookahead(int64_t row_bytes)
      : bytes_(std::min(row_bytes, kLongestFetch)), rows_(std::min(kBytesInFlight / bytes_, kMostRows)) {}

  int64_t rows() const { return rows_; }
  void fetch(const void* row) const {
    const auto* first = static_cast<const std::byte*>(row);
    for (int64_t i = 0; i < bytes_; i += kCacheLine) __builtin_prefetch(first + i);
    __builtin_prefetch(first + bytes_ - 1);
  }

 private:
  /// The hardware follows a longer row by itself.
  static constexpr int64_t kLongestFetch = 1024;
  static constexpr int64_t kBytesInFlight = 2048;
  static constexpr int64_t kMostRows = 24;

  int64_t bytes_;
  int64_t rows_;
};

}  // namespace primref::cpu
