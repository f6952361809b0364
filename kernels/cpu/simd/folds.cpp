#include "folds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// The values go to so many totals in turn, whatever the width of a vector.
constexpr int64_t kTotals = 16;

double sum_of(const float* values, int64_t count) {
  if (count < kTotals) return std::accumulate(values, values + count, 0.0);
  const hn::CappedTag<double, kTotals> d;
  const hn::Rebind<float, decltype(d)> narrow;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  std::array<hn::Vec<decltype(d)>, kTotals / kLanes> vectors;
  for (auto& vector : vectors) vector = hn::Zero(d);
  int64_t i = 0;
  for (; i + kTotals <= count; i += kTotals) {
#pragma GCC unroll 16
    for (int64_t v = 0; v < kTotals / kLanes; ++v)
      vectors[v] = hn::Add(vectors[v], hn::PromoteTo(d, hn::LoadU(narrow, values + i + v * kLanes)));
  }
  std::array<double, kTotals> totals;
#pragma GCC unroll 16
  for (int64_t v = 0; v < kTotals / kLanes; ++v) hn::StoreU(vectors[v], d, &totals[v * kLanes]);
  for (; i < count; ++i) totals[i % kTotals] += values[i];
#pragma GCC unroll 16
  for (int64_t j = kTotals - 1; j > 0; --j) totals[(j - 1) / 2] += totals[j];
  return totals[0];
}

float largest_of(const float* values, int64_t count) {
  const hn::CappedTag<float, kTotals> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  std::array<hn::Vec<decltype(d)>, kTotals / kLanes> vectors;
  for (auto& vector : vectors) vector = hn::Set(d, -INFINITY);
  auto is_nan = hn::FirstN(d, 0);
  int64_t i = 0;
  for (; i + kTotals <= count; i += kTotals) {
#pragma GCC unroll 16
    for (int64_t v = 0; v < kTotals / kLanes; ++v) {
      const auto next = hn::LoadU(d, values + i + v * kLanes);
      vectors[v] = hn::Max(next, vectors[v]);
      is_nan = hn::Or(is_nan, hn::IsNaN(next));
    }
  }
  std::array<float, kTotals> totals;
#pragma GCC unroll 16
  for (int64_t v = 0; v < kTotals / kLanes; ++v) hn::StoreU(vectors[v], d, &totals[v * kLanes]);
#pragma GCC unroll 16
  for (int64_t j = kTotals - 1; j > 0; --j) totals[(j - 1) / 2] = std::max(totals[(j - 1) / 2], totals[j]);
  float largest = totals[0];
  // The plain loop finds the NaN itself.
  for (i = hn::AllFalse(d, is_nan) ? i : 0; i < count; ++i) {
    if (std::isnan(values[i])) return values[i];
    largest = std::max(largest, values[i]);
  }
  return largest;
}

/// Takes strips of columns whose totals stay in registers.
template <int64_t kVectors = 8, class Total>
int64_t fold_columns(Total* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns) {
  const hn::ScalableTag<Total> d;
  const hn::Rebind<float, decltype(d)> narrow;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  int64_t j = 0;
  for (; j + kVectors * kLanes <= columns; j += kVectors * kLanes) {
    std::array<hn::Vec<decltype(d)>, kVectors> strip;
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) strip[v] = hn::LoadU(d, totals + j + v * kLanes);
    for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v) {
        const auto next = hn::LoadU(narrow, rows + i * pitch + j + v * kLanes);
        if constexpr (std::is_same_v<Total, double>) {
          strip[v] = hn::Add(strip[v], hn::PromoteTo(d, next));
        } else {
          strip[v] = hn::IfThenElse(hn::Or(hn::Gt(strip[v], next), hn::IsNaN(strip[v])), strip[v], next);
        }
      }
    }
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(strip[v], d, totals + j + v * kLanes);
  }
  if constexpr (kVectors > 1) j += fold_columns<kVectors / 2>(totals + j, rows + j, pitch, count, columns - j);
  return j;
}

int64_t add_columns(double* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns) {
  return fold_columns(totals, rows, pitch, count, columns);
}

int64_t keep_largest(float* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns) {
  return fold_columns(totals, rows, pitch, count, columns);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(sum_of);
HWY_EXPORT(largest_of);
HWY_EXPORT(add_columns);
HWY_EXPORT(keep_largest);

int64_t add_columns(double* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(add_columns)(totals, rows, pitch, count, columns);
}

int64_t keep_largest(float* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(keep_largest)(totals, rows, pitch, count, columns);
}

double sum_of(const float* values, int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_of)(values, count); }
float largest_of(const float* values, int64_t count) { return HWY_DYNAMIC_DISPATCH(largest_of)(values, count); }

}  // namespace primref::cpu
#endif
