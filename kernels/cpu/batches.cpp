#include "batches.h"

#include <array>

namespace primref::cpu {
namespace {

using Offsets = std::array<int64_t, kBatchRows>;

constexpr int64_t kSamplesPerRange = 256;

/// Keeps the rows whose offset in the table is in `owned`. A branch here would be a coin toss.
void keep_owned(Batch& batch, Range owned, Offsets& in_table, Offsets& in_dense) {
  const int64_t* to = batch.to.offsets;
  const int64_t* from = batch.from.offsets;
  const int64_t count = batch.count;
  int64_t kept = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const int64_t offset = to[i];
    in_table[kept] = offset;
    in_dense[kept] = from[i];
    kept += static_cast<uint64_t>(offset - owned.begin) < static_cast<uint64_t>(owned.size()) ? 1 : 0;
  }
  batch.to.offsets = in_table.data();
  batch.from.offsets = in_dense.data();
  batch.count = kept;
}

}  // namespace

bool for_each_batch(const Plan& plan, const Destination& table, llvm::function_ref<void(const Batch&)> visit) {
  const Dim& run = plan.run();
  const Dim& row = plan.row();
  const int64_t dense_size = size_of(plan.dtype);
  alignas(kCacheLine) Offsets table_ramp, dense_ramp, in_table, in_dense;
  fill_ramp(table_ramp.data(), run.size, run.strides[Plan::kTable]);
  fill_ramp(dense_ramp.data(), run.size, run.strides[Plan::kDense]);

  bool in_range = true;
  plan.walk.for_each(2, [&](const Ints& at) {
    for (int64_t first = 0; in_range && first < run.size; first += kBatchRows) {
      const auto start = [&](size_t operand) { return at[operand] + first * run.strides[operand]; };
      const int64_t base = start(Plan::kTable);
      Batch batch{.to = {table.data + base * table.element_size, table_ramp.data(), row.strides[Plan::kTable]},
                  .from = {plan.dense + start(Plan::kDense) * dense_size, dense_ramp.data(), row.strides[Plan::kDense]},
                  .count = std::min(kBatchRows, run.size - first),
                  .width = row.size};
      for (size_t i = 0; i < plan.lookups.size(); ++i) {
        const size_t index = Plan::kFirstIndex + i;
        in_range = add_offsets(plan.lookups[i], start(index), run.strides[index], batch.count, batch.to.offsets,
                               in_table.data());
        if (!in_range) return;
        batch.to.offsets = in_table.data();
      }
      if (table.owned) keep_owned(batch, {table.owned->begin - base, table.owned->end - base}, in_table, in_dense);
      visit(batch);
    }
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
