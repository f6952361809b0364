// A loop nest over several strided operands at once.
#pragma once

#include <primref/core/tensor.h>

#include "parallel.h"

namespace primref::cpu {

struct Dim {
  int64_t size;
  /// One for each operand, in elements.
  Ints strides;
};

struct Walk {
  explicit Walk(size_t operands) : starts(operands, 0) {}
  /// Over `shape`, with the operands broadcast to it.
  static Walk over(Sizes shape, llvm::ArrayRef<Tensor> operands);

  /// Each operand's offset at the first position.
  Ints starts;
  /// Outermost first.
  llvm::SmallVector<Dim, 4> dims;

  int64_t count() const;
  Dim unit_dim() const { return {1, Ints(starts.size(), 0)}; }

  /// Nests the dims as one operand is laid out.
  void follow(size_t operand);
  /// Drops dims of size 1 and joins neighbours that every operand crosses with one stride. The order of visits stays.
  void collapse();
  /// Adds outer dims of size 1 as needed.
  void pad_to(size_t rank);
  void make_innermost(size_t dim);
  /// The first of the dims that have the most positions.
  size_t longest_dim() const;
  /// If the last two dims have too few positions to repay a call, moves a longer dim second to last, and says so.
  bool lengthen_runs();

  /// The outermost dim that gives so many parts of nearly equal size, or else the longest.
  size_t dim_to_cut(int64_t parts) const;
  Walk part(size_t dim, int64_t which, int64_t parts) const;

  /// The offsets at a position, counted in row-major order.
  Ints at(int64_t position) const;
  /// Visits the offsets at each position of all but the last `inner` dims, which are the visitor's to loop over.
  void for_each(size_t inner, llvm::function_ref<void(const Ints&)> visit) const;
};

/// Shares the walk among threads, where each position moves about `bytes_each`.
void parallel_parts(const Walk& walk, int64_t bytes_each, llvm::function_ref<void(const Walk&)> work);

/// False if two positions might be one element, so that the order of writes to them could matter.
bool has_distinct_elements(const Tensor& tensor);

}  // namespace primref::cpu
