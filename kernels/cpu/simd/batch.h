// The unit of work of the innermost loops: rows whose places are already known.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace primref::cpu {

inline constexpr int64_t kCacheLine = 64;
/// The offsets of so many rows stay in the first-level cache.
inline constexpr int64_t kBatchRows = 512;

/// GCC drops the calls of a function that does nothing but prefetch, unless it seems to have an effect.
[[gnu::always_inline]] inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

/// An address may lie past the end of its tensor, which is harmless for a prefetch but undefined for a pointer.
[[gnu::always_inline]] inline void prefetch_at(uintptr_t address) {
  prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Element `j` of row `i` is `offsets[i] + j * step` elements from `data`.
struct Rows {
  std::byte* data;
  const int64_t* offsets;
  int64_t step;
  /// Whether `offsets[i]` is just `i`.
  bool is_packed = false;

  template <class T>
  T* at(int64_t i) const {
    return reinterpret_cast<T*>(data) + offsets[i];
  }
};

/// The offsets of a batch of evenly spaced rows, of which there are `count` in all.
inline void fill_ramp(int64_t* offsets, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < std::min(count, kBatchRows); ++i) offsets[i] = i * stride;
}

/// Memory that a later batch will read. Loops over single elements leave the memory bus idle, so they fetch it as they
/// go, a slice at a time.
class Upcoming {
 public:
  static constexpr int64_t kSlices = 8;

  /// A few stretches are worth fetching; any more are ignored.
  void add(const void* data, int64_t start, int64_t bytes) {
    const int64_t lines_each = (bytes + kSlices * kCacheLine - 1) / (kSlices * kCacheLine);
    if (count_ < stretches_.size())
      stretches_[count_++] = {reinterpret_cast<uintptr_t>(data) + start, lines_each * kCacheLine};
  }

  void fetch(int64_t slice) const {
    for (size_t i = 0; i < count_; ++i) {
      const auto [first, bytes] = stretches_[i];
      for (int64_t at = slice * bytes; at < (slice + 1) * bytes; at += kCacheLine) prefetch_at(first + at);
    }
  }

 private:
  struct Stretch {
    uintptr_t first;
    int64_t slice_bytes;
  };
  std::array<Stretch, 4> stretches_;
  size_t count_ = 0;
};

/// It has at least one row.
struct Batch {
  Rows to;
  Rows from;
  int64_t count;
  int64_t width;
  const Upcoming* upcoming = nullptr;
};

/// What becomes of a value and the element that it is sent to.
enum class Combine : uint8_t { replace, sum, prod, mean, amax, amin };

/// Copies or combines each row of `from` into the same row of `to`, in order.
using Mover = void (*)(const Batch&);

/// Scattered rows are fetched so many rows ahead, each line as the same line of the current row is used. A loop may
/// have such rows on one side or on two.
inline int64_t rows_ahead(int64_t row_bytes, int64_t sides = 2) {
  constexpr int64_t kBytesInFlight = 16 << 10;
  constexpr int64_t kMostRows = 64;
  return std::clamp<int64_t>(kBytesInFlight / sides / row_bytes, 1, kMostRows);
}

/// Calls `work` with the size as a constant if it is a usual one for short rows, and returns whether it was. The fewer
/// instructions a row takes, the more rows the processor waits for at once.
template <int64_t kBytes = 16, class Work>
bool with_usual_row_bytes(int64_t bytes, Work work) {
  if (bytes == kBytes) work(std::integral_constant<int64_t, kBytes>());
  if constexpr (kBytes < 4 * kCacheLine) return bytes == kBytes || with_usual_row_bytes<2 * kBytes>(bytes, work);
  return bytes == kBytes;
}

/// Whether fetching a row line by line from its start could miss its end. The first row speaks for the others.
inline bool straddles_lines(const void* row, int64_t row_bytes) {
  return (reinterpret_cast<uintptr_t>(row) | row_bytes) %
             std::min<uint64_t>(std::bit_ceil<uint64_t>(row_bytes), kCacheLine) !=
         0;
}

}  // namespace primref::cpu
