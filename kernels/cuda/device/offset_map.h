// From an item's number to its place in a strided tensor. `Offset` is uint32_t where every count and offset of a launch
// is below 2^31, and uint64_t elsewhere.
#pragma once

#include "thread.h"

namespace primref::cuda {

/// Divides by a multiplication and a shift. The dividend's top bit must be clear.
template <class Offset>
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(Offset value) : value_(value), shift_(std::bit_width(Offset(value - 1))) {
    const __uint128_t excess = (__uint128_t{1} << shift_) - value;
    multiplier_ = static_cast<Offset>((excess << 8 * sizeof(Offset)) / value + 1);
  }

  constexpr Offset value() const { return value_; }
  PRIMREF_DEVICE Offset divide(Offset n) const { return (high_product(n, multiplier_) + n) >> shift_; }

 private:
  Offset value_ = 1;
  Offset multiplier_ = 1;
  uint32_t shift_ = 0;
};

/// How many dims one operand may have, after those that follow each other in memory have been merged.
inline constexpr int kMaxDims = 10;

template <class Offset>
struct OffsetMap {
  struct Dim {
    Divisor<Offset> size;
    Offset stride = 0;
  };

  /// The outermost dim needs no division, and so no size.
  Offset outer_stride = 0;
  int inner_rank = 0;
  /// Innermost first.
  std::array<Dim, kMaxDims - 1> inner;

  template <size_t kCount>
  PRIMREF_DEVICE std::array<Offset, kCount> operator()(std::array<Offset, kCount> items) const {
    std::array<Offset, kCount> offsets{};
    PRIMREF_KEEP_LOOP
    for (int d = 0; d < inner_rank; ++d) {
      const Dim dim = inner[d];
      for (size_t k = 0; k < kCount; ++k) {
        const Offset rest = dim.size.divide(items[k]);
        offsets[k] += (items[k] - rest * dim.size.value()) * dim.stride;
        items[k] = rest;
      }
    }
    for (size_t k = 0; k < kCount; ++k) offsets[k] += items[k] * outer_stride;
    return offsets;
  }
  PRIMREF_DEVICE Offset operator()(Offset item) const { return (*this)(std::array{item})[0]; }
};

}  // namespace primref::cuda
