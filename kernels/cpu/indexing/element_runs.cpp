#include "element_runs.h"

#include "support/element_types.h"

namespace primref::cpu {
namespace {

/// So many elements in a turn of the loop, which fetches a little of each stream.
constexpr int64_t kTurn = 8;
constexpr int64_t kElementsAhead = 512;
/// A shorter run leaves too much to the batches.
constexpr int64_t kShortestRun = 8 * kTurn;

template <class T, bool kAdds, class Index, size_t kLookups>
int64_t move_run(const ElementRun& given) {
  const ElementRun run = given;
  const std::array<T*, 2> tables{reinterpret_cast<T*>(run.table), reinterpret_cast<T*>(run.table) + run.twin};
  auto* dense = reinterpret_cast<T*>(run.dense);
  const Lookup& outer = run.lookups[0];
  const Lookup& inner = run.lookups[kLookups - 1];
  const auto* rows = static_cast<const Index*>(outer.index.data);
  const auto* columns = static_cast<const Index*>(inner.index.data);
  const auto is_outside = [](int64_t at, const Lookup& lookup) {
    return static_cast<uint64_t>(at) >= static_cast<uint64_t>(lookup.extent);
  };
  const int64_t slab_step = std::min(divide_up(run.slab_bytes * kTurn / 2, run.count), kCacheLine);
  uintptr_t slab = run.next_slab;
  int64_t i = 0;
  for (; i + kTurn <= run.count; i += kTurn, slab += 2 * slab_step) {
    prefetch_at(slab);
    prefetch_at(slab + slab_step);
    prefetch_at(reinterpret_cast<uintptr_t>(dense + i) + kElementsAhead * sizeof(T));
    prefetch_at(reinterpret_cast<uintptr_t>(columns + i) + kElementsAhead * sizeof(Index));
    if constexpr (kLookups > 1) prefetch_at(reinterpret_cast<uintptr_t>(rows + i) + kElementsAhead * sizeof(Index));
#pragma GCC unroll 8
    for (int64_t j = 0; j < kTurn; ++j) {
      int64_t at = columns[i + j];
      if (is_outside(at, inner)) [[unlikely]]
        return i + j;
      if constexpr (kLookups > 1) {
        if (is_outside(rows[i + j], outer)) [[unlikely]]
          return i + j;
        at += rows[i + j] * outer.stride;
      }
      if constexpr (kAdds) {
        tables[j % 2][at] = kPlus(tables[j % 2][at], dense[i + j]);
      } else {
        dense[i + j] = tables[0][at];
      }
    }
  }
  return i;
}

template <class T, bool kAdds>
RunMover mover_for(const Plan& plan) {
  const Dim& run = plan.run();
  const auto is_one = [](int64_t stride) { return stride == 1; };
  if (plan.row().size > 1 || run.size < kShortestRun || keeps_apart(run) ||
      !llvm::all_of(llvm::drop_begin(run.strides, Plan::kDense), is_one) || plan.lookups.empty() ||
      plan.lookups.size() > 2 || plan.lookups.back().stride != 1)
    return nullptr;
  const bool is_wide = plan.lookups.front().index.is_wide;
  if (is_wide != plan.lookups.back().index.is_wide) return nullptr;
  if (plan.lookups.size() == 1) return is_wide ? move_run<T, kAdds, int64_t, 1> : move_run<T, kAdds, int32_t, 1>;
  return is_wide ? move_run<T, kAdds, int64_t, 2> : move_run<T, kAdds, int32_t, 2>;
}

}  // namespace

RunMover run_gatherer(const Plan& plan) {
  return with_size_of(size_of(plan.dtype), [&]<class T>(T) { return mover_for<T, false>(plan); });
}

RunMover run_adder(const Plan& plan) {
  if (plan.dtype == DType::float32) return mover_for<float, true>(plan);
  if (plan.dtype == DType::float64) return mover_for<double, true>(plan);
  return plan.dtype == DType::int64 ? mover_for<int64_t, true>(plan) : nullptr;
}

}  // namespace primref::cpu
