#include <array>

#include "rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/sum_rows.cpp"
#include <hwy/foreach_target.h>

#include "floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

/// Sums strips of `kVectors` vectors from column `j` on, and returns the first column that is left.
template <class T, int kVectors, class D>
int64_t sum_strips(D d, const RowSum& sum, int64_t j) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  constexpr int64_t kStrip = kVectors * kLanes;
  const T* weights = reinterpret_cast<const T*>(sum.weights);
  const auto strip_of = [&](int64_t term) { return reinterpret_cast<const T*>(sum.source + term * sum.scale) + j; };
  const auto fetch = [](const T* strip) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < kStrip; k += kCacheLine / sizeof(T)) __builtin_prefetch(strip + k);
  };
  for (; j + kStrip <= sum.width; j += kStrip) {
    T* out = reinterpret_cast<T*>(sum.out) + j;
    if (sum.next_out != nullptr) fetch(reinterpret_cast<const T*>(sum.next_out) + j);
    std::array<hn::Vec<D>, kVectors> totals;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) totals[v] = sum.includes_out ? load_widened(d, out + v * kLanes) : hn::Zero(d);
    for (int64_t i = 0; i < sum.count; ++i) {
      fetch(strip_of(sum.terms[std::min(i + sum.ahead, sum.known_terms - 1)]));
      if (sum.terms[i] == sum.skipped) continue;
      const T* strip = strip_of(sum.terms[i]);
      if (weights == nullptr) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], load_widened(d, strip + v * kLanes));
      } else {
        const auto weight = hn::Set(d, static_cast<Accumulator<T>>(weights[i]));
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v)
          totals[v] = hn::Add(totals[v], hn::Mul(load_widened(d, strip + v * kLanes), weight));
      }
    }
    const auto divisor = hn::Set(d, static_cast<Accumulator<T>>(sum.divisor));
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      store_rounded(d, sum.divisor > 1 ? hn::Div(totals[v], divisor) : totals[v], out + v * kLanes);
    }
  }
  return j;
}

template <class T>
void sum_rows_as(const RowSum& sum) {
  const hn::ScalableTag<Accumulator<T>> d;
  int64_t j = 0;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    j = sum_strips<T, 8>(d, sum, j);
    if (j == sum.width) return;
    j = sum_strips<T, 2>(d, sum, j);
    j = sum_strips<T, 1>(hn::CappedTag<Accumulator<T>, 4>(), sum, j);
  }
  sum_strips<T, 1>(hn::CappedTag<Accumulator<T>, 1>(), sum, j);
}

void sum_rows(const RowSum& sum, DType dtype) {
  if (dtype == DType::float32) return sum_rows_as<float>(sum);
  if (dtype == DType::float64) return sum_rows_as<double>(sum);
  dtype == DType::float16 ? sum_rows_as<Float16>(sum) : sum_rows_as<BFloat16>(sum);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(sum_rows);

void sum_rows(const RowSum& sum, DType dtype) { HWY_DYNAMIC_DISPATCH(sum_rows)(sum, dtype); }

}  // namespace primref::cpu
#endif
