// The one form to which every indexing op is brought before anything moves.
#pragma once

#include <primref/graph/checker.h>

#include "simd/indices.h"
#include "support/walk.h"

namespace primref::cpu {

/// A walk that pairs each element of a *dense* tensor (a result, or the values to write) with one of a *table* (self).
/// The element's offset in the table is the walk's own, plus what each lookup adds.
///
/// The innermost dim is the *row*, along which no index changes; it may have one element. Next comes the *run*, whose
/// indices are resolved a batch at a time. Positions that can meet at one element keep their row-major order.
struct Plan {
  /// The walk's operands. The lookups' indices follow.
  static constexpr size_t kTable = 0;
  static constexpr size_t kDense = 1;
  static constexpr size_t kFirstIndex = 2;

  /// `table[indices]`, without masks.
  static Plan advanced(const Tensor& table, const Tensors& indices, const Tensor& dense);
  /// The dims of `index` take the place of `dim`, as in `index_select` and `embedding`.
  static Plan slices(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& dense);
  /// `index` has an element for each one that moves, as in `gather`.
  static Plan elements(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& dense);

  DType dtype;
  std::byte* table;
  std::byte* dense;
  /// The table's elements lie in [0, span).
  int64_t span;
  llvm::SmallVector<Lookup, 2> lookups;
  Walk walk;

  const Dim& row() const { return walk.dims.back(); }
  const Dim& run() const { return walk.dims.end()[-2]; }
  int64_t row_bytes() const { return row().size * size_of(dtype); }
  int64_t row_count() const { return walk.count() / row().size; }
  /// About what a position costs in memory traffic, its share of the indices included.
  int64_t bytes_each() const { return 2 * size_of(dtype) + (row().size == 1 ? 8 : 0); }

  /// Whether every run has the same indices.
  bool repeats_run() const;

  /// The same plan for a part of the walk.
  Plan with(const Walk& part) const { return {dtype, table, dense, span, lookups, part}; }
};

/// Whether positions that differ along the dim never meet in the table.
inline bool keeps_apart(const Dim& dim) { return dim.strides[Plan::kTable] != 0; }

inline bool moves_an_index(const Dim& dim) {
  return std::any_of(dim.strides.begin() + Plan::kFirstIndex, dim.strides.end(),
                     [](int64_t stride) { return stride != 0; });
}

}  // namespace primref::cpu
