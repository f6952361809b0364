// Writes and reductions into a table. No two threads touch one element, and how the work is shared never changes the
// order in which an element receives its values.
#include <atomic>
#include <cstring>

#include "movers.h"
#include "support/block_cache.h"
#include "support/element_types.h"
#include "transfer.h"

namespace primref::cpu {
namespace {

/// Threads that write closer together than this fight over cache lines and prefetches.
constexpr int64_t kSmallestShare = 4 << 10;
/// A table of partial sums should stay in a core's own cache, and take many more terms than it has elements.
constexpr int64_t kLargestPartial = 256 << 10;
constexpr int64_t kTermsPerPartialElement = 64;
constexpr int64_t kFewestTermsPerPartial = 32 << 10;
constexpr int64_t kMostPartials = 64;
/// Sorting a row by its destination costs about as much as widening and narrowing so many elements.
constexpr int64_t kSortingCost = 8;

using Share = llvm::function_ref<void(const Plan&, const Destination&)>;

/// A dim along which threads can take separate slabs of the table.
std::optional<size_t> slab_dim(const Plan& plan, int64_t threads) {
  for (size_t i = 0; i < plan.walk.dims.size(); ++i) {
    const Dim& dim = plan.walk.dims[i];
    const bool is_even = dim.size % threads == 0 || dim.size >= 4 * threads;
    if (is_even && dim.size / threads * dim.strides[Plan::kTable] * size_of(plan.dtype) >= kSmallestShare) return i;
  }
  return std::nullopt;
}

/// Gives each thread its own destinations: slabs if there are any, or else a range of offsets.
void share_destinations(const Plan& plan, const Destination& table, Share work) {
  const int64_t bytes = plan.walk.count() * plan.bytes_each();
  const int threads = threads_for(bytes);
  if (threads == 1) return work(plan, table);
  for (const int64_t parts : {parts_for(bytes), int64_t{threads}}) {
    if (const std::optional<size_t> dim = slab_dim(plan, parts)) {
      return run_tasks(parts, threads, [&](int64_t i) { work(plan.with(plan.walk.part(*dim, i, parts)), table); });
    }
  }
  // Each owner reads every index, so narrow rows are worth only a few.
  const int64_t owners =
      std::min({int64_t{threads}, 4 + plan.row_bytes() / 8, plan.span * table.element_size / kSmallestShare});
  if (owners <= 1) return work(plan, table);
  const auto ranges = balanced_ranges(plan, owners);
  run_tasks(owners, threads, [&](int64_t i) { work(plan, {table.data, table.element_size, ranges[i]}); });
}

bool has_contiguous_rows(const Plan& plan) {
  return plan.row().strides[Plan::kTable] == 1 && plan.row().strides[Plan::kDense] == 1;
}

Mover combiner_for(const Plan& plan, Combine combine) {
  return combiner(combine, plan.dtype, has_contiguous_rows(plan) && plan.row().size >= 4);
}

void move_rows(const Plan& plan, const Destination& table, llvm::function_ref<void(const Batch&)> mover,
               RunMover (*run_mover_for)(const Plan&) = nullptr) {
  share_destinations(plan, table, [&](const Plan& part, const Destination& own) {
    for_each_batch(part, own, mover, run_mover_for != nullptr ? run_mover_for(part) : nullptr);
  });
}

void replace(const Plan& plan) {
  const int64_t size = size_of(plan.dtype);
  move_rows(plan, Destination::table_of(plan), [&](const Batch& batch) { copy_batch(batch, size); });
}

/// The value that leaves any other as it is.
Scalar identity(Combine combine, DType dtype) {
  if (combine == Combine::prod) return 1;
  if (combine == Combine::sum) return Complex(-0.0, -0.0);
  if (is_floating(dtype)) return combine == Combine::amax ? -HUGE_VAL : HUGE_VAL;
  return combine == Combine::amax ? integer_range(dtype).low : integer_range(dtype).high;
}

/// Adds partial sums, which start as -0, to the table.
template <class T>
void add_partials(T* table, int64_t span, Widened<T>* totals, int64_t tables, int64_t pitch) {
  using Total = Widened<T>;
  const auto nothing = std::bit_cast<Bytes<sizeof(Total)>>(static_cast<Total>(-0.0));
  parallel_for(span, (tables + 1) * sizeof(Total), [&](Range range) {
    for (int64_t i = 1; i < tables; ++i) {
#pragma omp simd
      for (int64_t j = range.begin; j < range.end; ++j) totals[j] = kPlus(totals[j], totals[i * pitch + j]);
    }
    for (int64_t j = range.begin; j < range.end; ++j) {
      // What received nothing keeps its bits. It may even lie between the table's elements.
      if (std::bit_cast<Bytes<sizeof(Total)>>(totals[j]) == nothing) continue;
      table[j] = static_cast<T>(kPlus(static_cast<Total>(table[j]), totals[j]));
    }
  });
}

/// How many tables of partial sums suit a small table that receives many narrow rows. Only the sizes decide it.
int64_t partial_count(const Plan& plan) {
  if (plan.row_bytes() > kCacheLine || plan.span * size_of(accumulator(plan.dtype)) > kLargestPartial) return 0;
  const int64_t terms_each = std::max(plan.span * kTermsPerPartialElement, kFewestTermsPerPartial);
  const int64_t longest = std::ranges::max_element(plan.walk.dims, {}, &Dim::size)->size;
  return std::min({plan.walk.count() / terms_each, longest, kMostPartials});
}

/// Sums into `count` tables of the accumulator's type, each for a fixed part of the walk, and then adds them up.
template <class T>
void sum_in_partials(const Plan& plan, int64_t count, IndexCheck check) {
  using Total = Widened<T>;
  const auto nothing = static_cast<Total>(-0.0);
  const int64_t pitch = (divide_up(plan.span, kCacheLine) | 1) * kCacheLine;
  // Turns between two tables let an addition start before the last one to the same element is done.
  const int64_t twins = count == 1 ? 1 : 2;
  const int64_t tables = count * twins;
  const Scratch<Total> partials(tables * pitch);
  const auto partial = [&](int64_t i) {
    return Destination{
        reinterpret_cast<std::byte*>(&partials[i * twins * pitch]), sizeof(Total), {}, (twins - 1) * pitch};
  };
  const Mover add = combiner_for(plan, Combine::sum);

  if (count == 1) {
    check();
    parallel_for(pitch, sizeof(Total),
                 [&](Range range) { std::fill_n(&partials[range.begin], range.size(), nothing); });
    move_rows(plan, partial(0), add);
  } else {
    // The table is untouched so far, so the indices can be checked as they are used.
    std::atomic<bool> in_range = true;
    const size_t dim = plan.walk.dim_to_cut(count);
    run_tasks(count, threads_for(plan.walk.count() * plan.bytes_each()), [&](int64_t i) {
      const Plan part = plan.with(plan.walk.part(dim, i, count));
      std::fill_n(&partials[i * twins * pitch], twins * pitch, nothing);
      if (!for_each_batch(part, partial(i), add, run_adder(part))) in_range = false;
    });
    if (!in_range) check();
  }

  add_partials(reinterpret_cast<T*>(plan.table), plan.span, partials.data(), tables, pitch);
}

/// `sum_by_destination` takes contiguous rows, so any others count as single elements.
Plan with_contiguous_rows(Plan plan) {
  if (plan.row().size > 1 && !has_contiguous_rows(plan)) plan.walk.dims.push_back(plan.walk.unit_dim());
  return plan;
}

void sum_sorted(const Plan& plan, Combine combine, bool include_self) {
  share_destinations(
      with_contiguous_rows(plan), Destination::table_of(plan),
      [&](const Plan& part, const Destination& own) { sum_by_destination(part, own, combine, include_self); });
}

/// How many partial tables a sum goes through; 0 if it needs none.
int64_t partials_for_sum(const Plan& plan) {
  if (!is_real(plan.dtype) || plan.dtype == DType::boolean) return 0;
  if (const int64_t count = partial_count(plan); count > 1) return count;
  return is_half(plan.dtype) && plan.span <= kSortingCost * with_contiguous_rows(plan).row_count() ? 1 : 0;
}

}  // namespace

void reset_destinations(Plan plan, Combine combine) {
  alignas(Complex) Bytes<sizeof(Complex)> element;
  store_scalar(element.data(), plan.dtype, identity(combine, plan.dtype));
  plan.dense = element.data();
  for (Dim& dim : plan.walk.dims) dim.strides[Plan::kDense] = 0;
  replace(plan);
}

void add_wide_sums(const Plan& plan, float* totals) {
  plan.dtype == DType::float16 ? add_partials(reinterpret_cast<Float16*>(plan.table), plan.span, totals, 1, 0)
                               : add_partials(reinterpret_cast<BFloat16*>(plan.table), plan.span, totals, 1, 0);
}

bool can_scatter(const Tensor& table, Combine combine) {
  if (!has_distinct_elements(table)) return false;
  if (combine == Combine::replace) return true;
  if (!has_arithmetic(table.dtype())) return false;
  return combine == Combine::mean ? is_floating(table.dtype()) : combiner(combine, table.dtype(), false) != nullptr;
}

void scatter(const Plan& plan, Combine combine, bool include_self, IndexCheck check) {
  if (plan.walk.count() == 0) return check();
  const int64_t partials = combine == Combine::sum ? partials_for_sum(plan) : 0;
  if (partials == 0 || !include_self) check();
  if (combine == Combine::replace) return replace(plan);
  if (combine == Combine::mean) return sum_sorted(plan, combine, include_self);

  if (!include_self) reset_destinations(plan, combine);
  if (partials > 0) return with_real_type(plan.dtype, [&]<class T>(T) { sum_in_partials<T>(plan, partials, check); });
  if (combine == Combine::sum && is_half(plan.dtype)) return sum_sorted(plan, combine, true);
  move_rows(plan, Destination::table_of(plan), combiner_for(plan, combine),
            combine == Combine::sum ? run_adder : nullptr);
}

}  // namespace primref::cpu
