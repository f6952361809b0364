// Vector loops over contiguous rows.
#pragma once

#include <primref/core/dtype.h>

#include "batch.h"
#include "indices.h"
#include "panels.h"

namespace primref::cpu {

enum class Stores : bool {
  cached,
  /// Past the cache, where the rows' alignment allows it. `finish_streaming` must follow, on the same thread.
  streamed,
};

inline constexpr int64_t kSmallestVector = 16;

/// For rows of at least `kSmallestVector` bytes.
void copy_rows(const Batch& batch, int64_t element_size, Stores stores);
void finish_streaming();

/// Combines rows of `dtype` into rows of its accumulator. Null where there is no vector loop.
Mover row_combiner(Combine combine, DType dtype);

/// `to += from * factors` for float32 rows that are cut into `groups` equal parts, each with a column of the factors.
void add_scaled_rows(const Batch& batch, Matrix<const float> factors, int64_t groups);

/// The sum of some rows of a floating dtype, carried in registers and rounded once.
struct RowSum {
  std::byte* out;
  int64_t width;
  /// Term `i` is the row at `source + terms[i] * scale`.
  const std::byte* source;
  int64_t scale;
  IndexPointer terms;
  int64_t count;
  /// How many entries `terms` has, with those of the sums that come next.
  int64_t known_terms;
  /// How many terms ahead to fetch, and the row of a later sum to fetch, if any.
  int64_t ahead;
  const std::byte* next_out = nullptr;
  /// An entry of `terms` that adds nothing.
  int64_t skipped = -1;
  /// One for each term, if any.
  const std::byte* weights = nullptr;
  bool includes_out = false;
  int64_t divisor = 1;
};

void sum_rows(const RowSum& sum, DType dtype);

}  // namespace primref::cpu
