// Loops that move single elements as they read their indices. For so little work on each, a pass that first turns the
// indices into offsets would take as long again.
#pragma once

#include "plan.h"

namespace primref::cpu {

/// A run of a plan. Its indices and its dense elements are contiguous.
struct ElementRun {
  std::byte* table;
  std::byte* dense;
  /// The plan's, of which there are one or two, from the run's first position on. The last has a stride of 1.
  std::array<Lookup, 2> lookups;
  int64_t count;
  /// As in `Destination`.
  int64_t twin;
  /// The part of the table that the next run will use, if it is worth fetching.
  uintptr_t next_slab;
  int64_t slab_bytes;
};

/// Returns how many elements it has moved. It stops before an index that is negative or too large, and may leave a few
/// at the end.
using RunMover = int64_t (*)(const ElementRun&);

// These two are null if the plan has no such loop.
RunMover run_gatherer(const Plan& plan);
RunMover run_adder(const Plan& plan);

}  // namespace primref::cpu
