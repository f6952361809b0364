// Sums that must see all of a destination's terms at once: means, and 16-bit floats, which are rounded only once.
#include <array>
#include <bit>
#include <numeric>

#include "simd/rows.h"
#include "transfer.h"

namespace primref::cpu {
namespace {

/// Where each row comes from and goes to, in bytes.
struct Routes {
  std::vector<int64_t> to;
  std::vector<int64_t> from;
};

/// A radix sort, which is stable and takes linear time. It passes over the bits that all destinations share.
void sort_by_destination(Routes& routes) {
  constexpr int kDigitBits = 8;
  uint64_t differing = 0;
  for (const int64_t to : routes.to) differing |= to ^ routes.to.front();
  Routes sorted = routes;
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    const auto digit = [&](int64_t to) { return (to >> shift) % (1 << kDigitBits); };
    std::array<int64_t, 1 << kDigitBits> places{};
    for (const int64_t to : routes.to) ++places[digit(to)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    for (size_t i = 0; i < routes.to.size(); ++i) {
      const int64_t place = places[digit(routes.to[i])]++;
      sorted.to[place] = routes.to[i];
      sorted.from[place] = routes.from[i];
    }
    std::swap(routes, sorted);
    differing &= ~(((uint64_t{1} << kDigitBits) - 1) << shift);
  }
}

}  // namespace

void sum_by_destination(const Plan& plan, const Destination& table, Combine combine, bool include_self) {
  const int64_t size = table.element_size;
  Routes routes;
  for_each_batch(plan, table, [&](const Batch& batch) {
    for (int64_t i = 0; i < batch.count; ++i) {
      routes.to.push_back(batch.to.data - table.data + batch.to.offsets[i] * size);
      routes.from.push_back(batch.from.data - plan.dense + batch.from.offsets[i] * size);
    }
  });
  sort_by_destination(routes);

  const int64_t count = std::ssize(routes.to);
  const int64_t ahead = rows_ahead(plan.row_bytes());
  for (int64_t first = 0, end = 0; first < count; first = end) {
    while (end < count && routes.to[end] == routes.to[first]) ++end;
    sum_rows({.out = table.data + routes.to[first],
              .width = plan.row().size,
              .source = plan.dense,
              .scale = 1,
              .terms = {&routes.from[first], true},
              .count = end - first,
              .known_terms = count - first,
              .ahead = ahead,
              .next_out = table.data + routes.to[std::min(end + ahead, count) - 1],
              .includes_out = include_self,
              .divisor = combine == Combine::mean ? end - first + (include_self ? 1 : 0) : 1},
             plan.dtype);
  }
}

}  // namespace primref::cpu
