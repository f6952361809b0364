// The one form that every indexing op takes before it is planned.
#pragma once

#include <primref/core/tensor.h>

#include "device/lookup.h"
#include "dims.h"

namespace primref::cuda {

/// Pairs each position of a shape with an element of a *plain* tensor, by strides, and with an element of an *indexed*
/// tensor, by strides and indices. Strides of the two are in bytes.
class Access {
 public:
  struct Dim {
    int64_t size;
    int64_t indexed;
    int64_t plain;
    /// The stride of each axis's index, in elements.
    std::array<int64_t, kMaxAxes> in_indices{};

    bool moves_an_index() const { return in_indices != decltype(in_indices){}; }
  };
  using Dims = llvm::SmallVector<Dim, 4>;
  struct Axis {
    Indices indices;
    int64_t low;
    int64_t high;
    int64_t stride;
  };

  /// `plain` is broadcast to `shape`, which must not be empty.
  Access(Sizes shape, const Tensor& indexed, Sizes indexed_strides, const Tensor& plain);
  /// Walks one index and moves nothing.
  static Access of_index(const Tensor& index, int64_t low, int64_t high);

  /// `index`, walked by `strides`, picks positions in [low, size) along a dim of the indexed tensor.
  void add_axis(const Tensor& index, Sizes strides, int64_t low, int64_t size, int64_t stride);

  /// Whether two different positions in the indexed tensor can be one element, other than by a stride of 0.
  bool indexed_overlaps() const;
  /// Removes the dims along which both tensors are contiguous, and returns the bytes that they make up.
  int64_t take_contiguous_bytes();
  /// The widest word in which pieces of that many bytes can move.
  int64_t widest_word(int64_t piece_bytes) const;
  /// The largest count or offset that a kernel meets.
  int64_t largest_number(int64_t word_bytes) const;

  /// For the items of `walked`. Offsets into the indexed tensor come out in multiples of `unit` bytes.
  template <class Offset>
  Lookup<Offset> lookup(const Dims& walked, int64_t unit, Alarm alarm) const;

  DType dtype;
  std::byte* indexed;
  std::byte* plain;
  Dims dims;
  llvm::SmallVector<Axis, 2> axes;
};

StridedDims in_indexed(const Access::Dims& dims);
StridedDims in_plain(const Access::Dims& dims);

}  // namespace primref::cuda
