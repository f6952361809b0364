#include "batches.h"

#include <array>

namespace primref::cpu {
namespace {

using Offsets = std::array<int64_t, kBatchRows>;

constexpr int64_t kLongestKeptRun = 8 * kBatchRows;
constexpr int64_t kSamplesPerRange = 256;

/// What to fetch while single elements move: the indices and dense elements that follow, and a share of the next slab.
class Forecast {
 public:
  Forecast(const Plan& plan, const Destination& table) : plan_(plan), table_(table) {
    const Dim& run = plan.run();
    if (plan.walk.dims.size() < 3) return;
    int64_t reach = 1 + (run.size - 1) * run.strides[Plan::kTable];
    for (const Lookup& lookup : plan.lookups) reach += (lookup.extent - 1) * lookup.stride;
    const int64_t bytes = reach * table.element_size;
    slab_pitch_ = plan.walk.dims.end()[-3].strides[Plan::kTable];
    // Random reads would bring in most of such a slab anyway, but one line at a time.
    if (slab_pitch_ >= reach && bytes <= std::min(kLargestSlab, run.size * kCacheLine / 2)) {
      slab_bytes_ = bytes;
      slab_share_ = divide_up(bytes, divide_up(run.size, kBatchRows));
    }
  }

  ElementRun run_at(const Ints& at) const {
    ElementRun run{.table = table_.data + at[Plan::kTable] * table_.element_size,
                   .dense = plan_.dense + at[Plan::kDense] * size_of(plan_.dtype),
                   .count = plan_.run().size,
                   .twin = table_.twin,
                   .slab_bytes = slab_bytes_};
    run.next_slab = reinterpret_cast<uintptr_t>(run.table) + (slab_bytes_ > 0 ? slab_pitch_ * table_.element_size : 0);
    for (size_t i = 0; i < plan_.lookups.size(); ++i) {
      run.lookups[i] = plan_.lookups[i];
      run.lookups[i].index = plan_.lookups[i].index + at[Plan::kFirstIndex + i];
    }
    return run;
  }

  /// For the batch that starts at row `first` of the run at `at`.
  Upcoming after(const Ints& at, int64_t first) const {
    Upcoming upcoming;
    const auto add_following = [&](const void* data, size_t operand, int64_t size) {
      if (plan_.run().strides[operand] == 1)
        upcoming.add(data, (at[operand] + first + kBatchesAhead * kBatchRows) * size, kBatchRows * size);
    };
    if (slab_share_ > 0) {
      const int64_t next_slab = (at[Plan::kTable] + slab_pitch_) * table_.element_size;
      upcoming.add(table_.data, next_slab + first / kBatchRows * slab_share_, slab_share_);
    }
    add_following(plan_.dense, Plan::kDense, size_of(plan_.dtype));
    for (size_t i = 0; i < plan_.lookups.size(); ++i) {
      const IndexPointer& index = plan_.lookups[i].index;
      const bool is_reread =
          plan_.walk.dims.size() > 2 && plan_.walk.dims.end()[-3].strides[Plan::kFirstIndex + i] == 0;
      if (!is_reread) add_following(index.data, Plan::kFirstIndex + i, index.element_size());
    }
    return upcoming;
  }

 private:
  static constexpr int64_t kBatchesAhead = 2;
  /// Two of them fit in a core's own cache.
  static constexpr int64_t kLargestSlab = 128 << 10;

  const Plan& plan_;
  const Destination& table_;
  int64_t slab_pitch_ = 0;
  int64_t slab_bytes_ = 0;
  int64_t slab_share_ = 0;
};

}  // namespace

bool for_each_batch(const Plan& plan, const Destination& table, llvm::function_ref<void(const Batch&)> visit,
                    RunMover move_run) {
  const Dim& run = plan.run();
  const Dim& row = plan.row();
  const int64_t dense_size = size_of(plan.dtype);
  alignas(kCacheLine) Offsets table_ramp, dense_ramp, owned_in_table, owned_in_dense;
  alignas(kCacheLine) std::array<int64_t, kLongestKeptRun> resolved;
  fill_ramp(table_ramp.data(), run.size, run.strides[Plan::kTable]);
  fill_ramp(dense_ramp.data(), run.size, run.strides[Plan::kDense]);
  for (int64_t i = 1; table.twin != 0 && i < std::min(run.size, kBatchRows); i += 2) table_ramp[i] += table.twin;
  const Forecast forecast(plan, table);
  const bool keeps_run = run.size <= kLongestKeptRun && plan.repeats_run();

  bool is_resolved = false;
  bool in_range = true;
  plan.walk.for_each(2, [&](const Ints& at) {
    const int64_t moved = move_run != nullptr && in_range && !table.owned ? move_run(forecast.run_at(at)) : 0;
    // Negative indices seldom come alone.
    if (moved < run.size / 2) move_run = nullptr;
    for (int64_t first = moved; in_range && first < run.size; first += kBatchRows) {
      const auto start = [&](size_t operand) { return at[operand] + first * run.strides[operand]; };
      const int64_t base = start(Plan::kTable);
      const Upcoming upcoming = forecast.after(at, first);
      Batch batch{.to = {table.data + base * table.element_size, table_ramp.data(), row.strides[Plan::kTable]},
                  .from = {plan.dense + start(Plan::kDense) * dense_size, dense_ramp.data(), row.strides[Plan::kDense],
                           run.strides[Plan::kDense] == 1},
                  .count = std::min(kBatchRows, run.size - first),
                  .width = row.size,
                  .upcoming = &upcoming};
      int64_t* sums = &resolved[keeps_run ? first : 0];
      for (size_t i = 0, index = Plan::kFirstIndex; i < plan.lookups.size(); ++i, ++index) {
        const int64_t* addends = std::exchange(batch.to.offsets, sums);
        if (!is_resolved)
          in_range = add_offsets(plan.lookups[i], start(index), run.strides[index], batch.count, addends, sums);
        if (!in_range) return;
      }
      if (table.owned) {
        keep_rows(batch, table.owned->begin - base, table.owned->end - base, owned_in_table.data(),
                  owned_in_dense.data());
      }
      if (batch.count > 0) visit(batch);
    }
    is_resolved = keeps_run && moved == 0;
  });
  return in_range;
}

llvm::SmallVector<Range, 8> balanced_ranges(const Plan& plan, int64_t count) {
  const int64_t rows = plan.row_count();
  std::vector<int64_t> sample(std::min(rows, count * kSamplesPerRange));
  for (int64_t i = 0; i < std::ssize(sample); ++i) {
    // An uneven place in each stretch, lest the sample fall in step with a pattern in the indices.
    const Range stretch = Range{0, rows}.part(i, std::ssize(sample));
    const Ints at = plan.walk.at((stretch.begin + i * i % stretch.size()) * plan.row().size);
    sample[i] = at[Plan::kTable];
    for (size_t k = 0; k < plan.lookups.size(); ++k) {
      add_offsets(plan.lookups[k], at[Plan::kFirstIndex + k], 0, 1, &sample[i], &sample[i]);
    }
  }
  llvm::SmallVector<Range, 8> ranges(count, Range{0, plan.span});
  auto unsorted = sample.begin();
  for (int64_t i = 1; i < count; ++i) {
    const auto edge = sample.begin() + i * std::ssize(sample) / count;
    std::nth_element(std::exchange(unsorted, edge), edge, sample.end());
    ranges[i - 1].end = ranges[i].begin = *edge;
  }
  return ranges;
}

}  // namespace primref::cpu
