// How a generated kernel walks one run of sorted entries.
#pragma once

#include <primref/functors/platform.h>

namespace primref::cuda {

inline constexpr int32_t kChunkEntries = 64;

/// The entries in [begin, end). With `kSkipsChunks`, the aligned chunks within the range are left out.
template <bool kSkipsChunks>
class Span {
 public:
  PRIMREF_FUNCTOR Span(int32_t begin, int32_t end) : begin_(begin), gap_((begin + kChunkEntries - 1) & -kChunkEntries) {
    const int32_t after_gap = end & -kChunkEntries;
    skipped_ = kSkipsChunks && after_gap > gap_ ? after_gap - gap_ : 0;
    count_ = end - begin - skipped_;
  }

  /// Not positive if it is empty.
  PRIMREF_FUNCTOR int32_t count() const { return count_; }
  /// The last entry stands in for those past the end, so that several loads can go out without a condition.
  PRIMREF_FUNCTOR int32_t entry(int32_t number) const {
    const int32_t at = begin_ + (number < count_ ? number : count_ - 1);
    return at >= gap_ ? at + skipped_ : at;
  }

 private:
  int32_t begin_;
  int32_t gap_;
  int32_t skipped_;
  int32_t count_;
};

/// The first position whose key is not less than `wanted`, or `count`.
PRIMREF_FUNCTOR int32_t run_start(const int32_t* keys, int32_t count, int32_t wanted) {
  int32_t low = 0;
  for (int32_t high = count; low < high;) {
    const int32_t middle = low + (high - low) / 2;
    if (keys[middle] < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace primref::cuda
