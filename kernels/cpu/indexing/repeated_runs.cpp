#include "repeated_runs.h"

#include "support/element_types.h"
#include "support/short_copy.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// Fewer runs do not repay a list of their offsets.
constexpr int64_t kFewestRuns = 16;
/// Elements are copied in pieces of so many, so a stretch has at least one piece.
constexpr int64_t kPiece = 8;

/// Consecutive elements of a run. `step` is 1 or -1 if their offsets count up or down, and otherwise 0.
struct Segment {
  Range places;
  int64_t step;
};

std::vector<Segment> segments_of(llvm::ArrayRef<int64_t> offsets) {
  std::vector<Segment> segments;
  const int64_t count = std::ssize(offsets);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const int64_t step = first + 1 < count && offsets[first + 1] < offsets[first] ? -1 : 1;
    for (end = first + 1; end < count && offsets[end] == offsets[end - 1] + step;) ++end;
    if (end - first >= kPiece) {
      segments.push_back({{first, end}, step});
    } else if (!segments.empty() && segments.back().step == 0) {
      segments.back().places.end = end;
    } else {
      segments.push_back({{first, end}, 0});
    }
  }
  return segments;
}

template <class T>
void gather_runs(T* dense, const T* table, const Dim* runs, const int64_t* offsets, llvm::ArrayRef<Segment> segments) {
  for (int64_t run = 0; run < runs->size; ++run) {
    T* to = dense + run * runs->strides[Plan::kDense];
    const T* from = table + run * runs->strides[Plan::kTable];
    for (const auto [places, step] : segments) {
      if (step > 0) copy_in_pieces<kPiece, 1>(to + places.begin, from + offsets[places.begin], places.size());
      if (step < 0) copy_in_pieces<kPiece, -1>(to + places.begin, from + offsets[places.begin], places.size());
      if (step != 0) continue;
#pragma GCC unroll 2
      for (int64_t i = places.begin; i < places.end; ++i) to[i] = from[offsets[i]];
    }
  }
}

template <class T>
void gather_all(const Plan& plan, const Walk& runs, llvm::ArrayRef<int64_t> offsets, llvm::ArrayRef<Segment> segments) {
  parallel_parts(runs, 2 * sizeof(T) * offsets.size(), [&](const Walk& part) {
    part.for_each(1, [&](const Ints& at) {
      widest<T, gather_runs<T>>()(reinterpret_cast<T*>(plan.dense) + at[Plan::kDense],
                                  reinterpret_cast<const T*>(plan.table) + at[Plan::kTable], &part.dims.back(),
                                  offsets.data(), segments);
    });
  });
}

}  // namespace

bool gather_repeated_runs(const Plan& plan) {
  const Dim& run = plan.run();
  if (plan.row().size != 1 || run.strides[Plan::kDense] != 1 || plan.lookups.empty()) return false;
  Walk runs = plan.walk;
  runs.dims.pop_back_n(2);
  if (runs.count() < kFewestRuns || !plan.repeats_run()) return false;
  std::vector<int64_t> offsets(run.size);
  for (int64_t i = 0; i < run.size; ++i) offsets[i] = i * run.strides[Plan::kTable];
  for (size_t i = 0, index = Plan::kFirstIndex; i < plan.lookups.size(); ++i, ++index) {
    if (!add_offsets(plan.lookups[i], runs.starts[index], run.strides[index], run.size, offsets.data(), offsets.data()))
      return false;
  }
  const std::vector<Segment> segments = segments_of(offsets);
  // Long runs of scattered elements gain more from the batches' prefetching.
  if (segments.size() == 1 && segments.front().step == 0 && run.size > kBatchRows) return false;
  const int64_t size = size_of(plan.dtype);
  // Integers of these sizes get vector loops.
  if (size == 4) {
    gather_all<uint32_t>(plan, runs, offsets, segments);
  } else if (size == 2) {
    gather_all<uint16_t>(plan, runs, offsets, segments);
  } else {
    with_size_of(size, [&]<class T>(T) { gather_all<T>(plan, runs, offsets, segments); });
  }
  return true;
}

}  // namespace primref::cpu
