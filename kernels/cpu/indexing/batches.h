// Resolves a plan's indices into batches of rows, a few hundred at a time and on the stack.
#pragma once

#include "element_runs.h"
#include "simd/batch.h"

namespace primref::cpu {

/// Where the table's side of the batches lies, and which of its rows are wanted.
struct Destination {
  std::byte* data;
  int64_t element_size;
  /// Rows that start at other offsets are left out.
  std::optional<Range> owned;
  /// Every second row goes so many elements further, to a second copy of the table.
  int64_t twin = 0;

  static Destination table_of(const Plan& plan) { return {plan.table, size_of(plan.dtype)}; }
};

/// The batches go from the dense tensor to the table, in the plan's order. Stops at the first batch that has an index
/// out of range, before visiting it, and then returns false. What `move_run` takes of a run is in no batch.
bool for_each_batch(const Plan& plan, const Destination& table, llvm::function_ref<void(const Batch&)> visit,
                    RunMover move_run = nullptr);

/// Cuts the table's offsets into `count` ranges that each receive about as many rows, judging by a sample.
llvm::SmallVector<Range, 8> balanced_ranges(const Plan& plan, int64_t count);

}  // namespace primref::cpu
