// `self[to] += table[from]` where neighbours mostly share a destination, as in bags and in sorted edge lists.
#include <primref/meta/overlap.h>

#include "kernels.h"
#include "simd/rows.h"
#include "support/walk.h"

namespace primref::cpu {
namespace {

/// Shorter runs do not repay loading and storing their totals.
constexpr int64_t kShortestMeanRun = 4;

/// By how many terms the first runs may fall short of that.
constexpr int64_t kTrialTerms = 4096;

/// Neighbouring terms that go to one row.
struct Run {
  int64_t row;
  Range terms;
};

/// Empty if the runs are too short.
template <class Index>
std::vector<Run> runs_of(const Index* to, int64_t count) {
  std::vector<Run> runs;
  for (int64_t first = 0, end = 0; first < count; first = end) {
    if (std::ssize(runs) * kShortestMeanRun >= std::min(count, first + kTrialTerms)) return {};
    end = std::find_if(to + first, to + count, [&](Index row) { return row != to[first]; }) - to;
    runs.push_back({to[first], {first, end}});
  }
  return runs;
}

bool suits(const Tensor& self, const Tensor& to, const Tensor& table, const Tensor& from) {
  const auto has_rows = [&](const Tensor& matrix) {
    return matrix.rank() == 2 && same(matrix.stride(1), 1) && !same(matrix.numel(), 0) &&
           matrix.dtype() == self.dtype() && same(matrix.size(1), self.size(1));
  };
  return is_floating(self.dtype()) && has_arithmetic(self.dtype()) && has_rows(self) && has_rows(table) &&
         is_index_vector(to) && is_index_vector(from) && same(to.numel(), from.numel()) &&
         has_distinct_elements(self) && !may_overlap(self, table) && !may_overlap(self, to) && !may_overlap(self, from);
}

}  // namespace

bool add_gathered_rows(const Tensor& self, const Tensor& to, const Tensor& table, const Tensor& from) {
  if (!suits(self, to, table, from)) return false;
  const int64_t count = to.numel().value();
  std::vector<Run> runs =
      to.dtype() == DType::int64 ? runs_of(to.data_as<int64_t>(), count) : runs_of(to.data_as<int32_t>(), count);
  if (!std::ranges::is_sorted(runs, {}, &Run::row)) std::ranges::stable_sort(runs, {}, &Run::row);
  // Negative indices and refusals are left to the two ops, and so is a 16-bit sum that would be rounded twice.
  if (runs.empty() || runs.front().row < 0 || runs.back().row >= self.size(0).value()) return false;
  if (is_half(self.dtype()) && std::ranges::adjacent_find(runs, {}, &Run::row) != runs.end()) return false;
  if (!all_within(pointer_to(from), 1, count, 0, table.size(0).value() - 1)) return false;

  const int64_t size = size_of(self.dtype());
  const int64_t width = self.size(1).value();
  const int64_t ahead = rows_ahead(width * size, 1);
  const auto next_row = [&](int64_t i) {
    while (i > 0 && i < std::ssize(runs) && runs[i].row == runs[i - 1].row) ++i;
    return i;
  };
  parallel_for(std::ssize(runs), count / std::ssize(runs) * width * size, [&](Range some) {
    for (int64_t i = next_row(some.begin), end = next_row(some.end); i < end; ++i) {
      const auto [row, terms] = runs[i];
      sum_rows({.out = self.data() + row * self.stride(0).value() * size,
                .width = width,
                .source = table.data(),
                .scale = table.stride(0).value() * size,
                .terms = pointer_to(from) + terms.begin,
                .count = terms.size(),
                .known_terms = count - terms.begin,
                .ahead = ahead,
                .includes_out = true},
               self.dtype());
    }
  });
  return true;
}

}  // namespace primref::cpu
