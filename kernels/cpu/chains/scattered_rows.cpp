// A chain that ends with a scatter. Each task owns a range of the table, and computes just the rows that go there.
// So an element receives its values in the order of the indices, however many threads there are.
#include <primref/internal/named_ops.h>

#include <atomic>

#include "block_runner.h"
#include "indexing/movers.h"
#include "indexing/transfer.h"
#include "kernels.h"
#include "rows_in_place.h"
#include "support/block_cache.h"

namespace primref::cpu {
namespace {

/// A range of this many bytes is likely to stay in the shared cache. But the owner of each range reads every index.
constexpr int64_t kCachedRange = 3 << 20;
constexpr int64_t kMostRanges = 8;

/// The scatter's plan, in which the dense tensor's offsets count its rows. Nothing if a row of the table has gaps that
/// no single stride describes.
std::optional<Plan> plan_of(const Chain& chain) {
  const Chain::Step& scatter = chain.steps.back();
  const Tensor& table = chain.result;
  const size_t indices = scatter.operands.size() - 1;
  Walk row = Walk::over(table.shape(), table);
  row.dims.erase(row.dims.begin(), row.dims.begin() + indices);
  row.collapse();
  row.pad_to(1);
  if (row.dims.size() > 1) return std::nullopt;

  Plan plan{table.dtype(), table.data(), nullptr, table.span().value(), {}, Walk(Plan::kFirstIndex + indices)};
  plan.walk.dims = {{chain.rows, {0, 1}}, plan.walk.unit_dim()};
  plan.walk.dims.back().size = row.dims.front().size;
  plan.walk.dims.back().strides[Plan::kTable] = row.dims.front().strides[0];
  for (const Chain::Operand& index : llvm::drop_begin(scatter.operands)) {
    Walk rows = Walk::over(index.tensor.shape(), index.tensor);
    rows.collapse();
    plan.walk.dims.front().strides.push_back(rows.dims.front().strides[0]);
    plan.lookups.push_back({pointer_to(index.tensor), table.size(*index.indexed_dim).value(),
                            table.stride(*index.indexed_dim).value(),
                            scatter.op->indices.negatives == Negatives::wrapped});
  }
  return plan;
}

/// Collects the rows that one thread owns, and scatters them a block at a time.
class Owner {
 public:
  Owner(const PreparedChain& prepared, const Plan& plan, std::byte* table, Mover mover)
      : plan_(plan),
        table_(table),
        mover_(mover),
        block_rows_(prepared.block_rows),
        source_(prepared.tables.back()),
        has_factors_(prepared.chain.steps.back().operands.size() > 1),
        runner_(prepared),
        destinations_(block_rows_ + kBatchRows),
        rows_(block_rows_ + kBatchRows),
        origins_(block_rows_) {
    for (int64_t i = 0; i < block_rows_; ++i) origins_[i] = i * plan.row().size;
  }

  /// Returns the bytes of its scratch memory.
  int64_t scatter(Range owned) {
    static constexpr std::array<int64_t, kBatchRows> kZeros{};
    std::array<int64_t, kBatchRows> offsets, numbers;
    const Dim& run = plan_.run();
    for (int64_t first = 0; first < run.size; first += kBatchRows) {
      Batch batch{{nullptr, kZeros.data()}, {nullptr, numbers.data()}, std::min(kBatchRows, run.size - first)};
      for (size_t i = 0; i < plan_.lookups.size(); ++i) {
        const int64_t step = run.strides[Plan::kFirstIndex + i];
        add_offsets(plan_.lookups[i], first * step, step, batch.count, std::exchange(batch.to.offsets, offsets.data()),
                    offsets.data());
      }
#pragma omp simd
      for (int64_t i = 0; i < kBatchRows; ++i) numbers[i] = first + i;
      keep_rows(batch, owned.begin, owned.end, &destinations_[waiting_], &rows_[waiting_]);
      waiting_ += batch.count;
      while (waiting_ >= block_rows_) flush(block_rows_);
    }
    if (waiting_ > 0) {
      // Every block has the same size, lest a row's value depend on who owns it.
      std::fill(&rows_[waiting_], &rows_[block_rows_], rows_[0]);
      flush(waiting_);
    }
    return runner_.scratch_bytes();
  }

 private:
  void flush(int64_t count) {
    const int64_t width = plan_.row().size;
    runner_.run(rows_.data());
    if (source_) find_rows(origins_.data(), source_, runner_.scattered(0));
    const Batch batch{{table_, destinations_.data(), plan_.row().strides[Plan::kTable]},
                      {(source_ ? source_ : runner_.scattered(0)).data(), origins_.data(), 1, !source_ && width == 1},
                      count,
                      width};
    if (has_factors_) {
      const Tensor& factors = runner_.scattered(1);
      add_scaled_rows(batch, {factors.data_as<float>(), factors.stride(0).value(), factors.stride(1).value()},
                      factors.size(1).value());
    } else {
      mover_ != nullptr ? mover_(batch) : copy_batch(batch, size_of(plan_.dtype));
    }
    waiting_ -= count;
    for (std::vector<int64_t>* list : {&destinations_, &rows_}) std::copy_n(&(*list)[count], waiting_, list->begin());
  }

  const Plan& plan_;
  std::byte* table_;
  /// Null where values replace the elements.
  Mover mover_;
  int64_t block_rows_;
  /// Absent if the values are in the blocks.
  Tensor source_;
  bool has_factors_;
  BlockRunner runner_;
  std::vector<int64_t> destinations_;
  std::vector<int64_t> rows_;
  /// Where the values of each row of a block lie.
  std::vector<int64_t> origins_;
  int64_t waiting_ = 0;
};

bool has_indices_in_range(const Chain::Step& scatter, const Plan& plan) {
  return llvm::all_of(llvm::zip(llvm::drop_begin(scatter.operands), plan.lookups), [](const auto& pair) {
    const auto& [index, lookup] = pair;
    return backend().in_range(index.tensor, lookup.wraps ? -lookup.extent : 0, lookup.extent);
  });
}

}  // namespace

std::optional<int64_t> scatter_in_blocks(const Chain& chain, int64_t block_bytes) {
  const Chain::Step& scatter = chain.steps.back();
  const Combine combine = combine_of(*scatter.op, scatter.args);
  if (chain.rows < 2 || chain.period != chain.rows || !scatter.operands.front().step) return std::nullopt;
  if (combine == Combine::mean || !can_scatter(chain.result, combine)) return std::nullopt;
  const std::optional<Plan> plan = plan_of(chain);
  // A 16-bit sum is rounded once, so it needs a float32 table. That doesn't pay if few values go there.
  const bool is_widened = combine == Combine::sum && is_half(chain.result.dtype());
  if (!plan || (is_widened && plan->span > 2 * plan->walk.count()) || !has_indices_in_range(scatter, *plan))
    return std::nullopt;

  const PreparedChain prepared(chain, block_bytes);
  const Scratch<float> totals(is_widened ? plan->span : 0);
  if (is_widened) std::fill_n(totals.data(), plan->span, -0.0F);
  if (scatter.op == &aten().scatter_reduce_ && !unpack<bool>(scatter.args[5])) reset_destinations(*plan, combine);
  const bool has_long_rows = plan->row().strides[Plan::kTable] == 1 && plan->row().size >= 4;
  const Mover mover = combine == Combine::replace ? nullptr : combiner(combine, plan->dtype, has_long_rows);
  std::byte* table = is_widened ? reinterpret_cast<std::byte*>(totals.data()) : plan->table;

  const int threads = threads_for(prepared.traffic);
  const int64_t wanted = std::min(divide_up(plan->span * size_of(plan->dtype), kCachedRange), kMostRanges);
  const int64_t owners = divide_up(wanted, threads) * threads;
  const auto ranges = balanced_ranges(*plan, owners);
  std::atomic<int64_t> scratch_bytes = prepared.scratch_bytes + (is_widened ? plan->span * int64_t{sizeof(float)} : 0);
  run_tasks(owners, threads,
            [&](int64_t i) { scratch_bytes += Owner(prepared, *plan, table, mover).scatter(ranges[i]); });
  if (is_widened) add_wide_sums(*plan, totals.data());
  return scratch_bytes;
}

}  // namespace primref::cpu
