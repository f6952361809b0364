#include <array>

#include "rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/sum_rows.cpp"
#include <hwy/foreach_target.h>

#include "floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

/// The totals of a strip of columns, in `kVectors` registers.
template <class T, int kVectors, class D>
class Strip {
 public:
  static constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  static constexpr int64_t kWidth = kVectors * kLanes;

  static HWY_INLINE void fetch(const std::byte* first) {
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth * sizeof(T); k += kCacheLine) prefetch(first + k);
  }

  /// Starts from zero if there is no `first`.
  HWY_INLINE explicit Strip(const std::byte* first) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) totals_[v] = first != nullptr ? load(first, v) : hn::Zero(D());
  }

  HWY_INLINE void add(const std::byte* first) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) totals_[v] = hn::Add(totals_[v], load(first, v));
  }

  HWY_INLINE void add(const std::byte* first, Accumulator<T> weight) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) totals_[v] = hn::Add(totals_[v], hn::Mul(load(first, v), hn::Set(D(), weight)));
  }

  HWY_INLINE void store(std::byte* first, int64_t divisor) const {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const auto value =
          divisor > 1 ? hn::Div(totals_[v], hn::Set(D(), static_cast<Accumulator<T>>(divisor))) : totals_[v];
      store_rounded(D(), value, reinterpret_cast<T*>(first) + v * kLanes);
    }
  }

 private:
  static HWY_INLINE hn::Vec<D> load(const std::byte* first, int v) {
    return load_widened(D(), reinterpret_cast<const T*>(first) + v * kLanes);
  }

  std::array<hn::Vec<D>, kVectors> totals_;
};

/// Adds the terms that need no test of any kind, and returns their number. The fewer instructions a term takes, the
/// more rows the processor waits for at once.
template <class Totals, class Index>
HWY_INLINE int64_t add_plain_terms(Totals& totals, const RowSum& sum, const std::byte* source, const Index* terms) {
  if (sum.weights != nullptr || sum.skipped >= 0) return 0;
  const int64_t count = std::clamp<int64_t>(sum.known_terms - sum.ahead, 0, sum.count);
  for (int64_t i = 0; i < count; ++i) {
    Totals::fetch(source + terms[i + sum.ahead] * sum.scale);
    totals.add(source + terms[i] * sum.scale);
  }
  return count;
}

/// Sums strips from column `j` on, and returns the first column that is left.
template <class T, int kVectors, class D>
int64_t sum_strips(D /*d*/, const RowSum& sum, int64_t j) {
  using Totals = Strip<T, kVectors, D>;
  const T* weights = reinterpret_cast<const T*>(sum.weights);
  for (; j + Totals::kWidth <= sum.width; j += Totals::kWidth) {
    const std::byte* source = sum.source + j * sizeof(T);
    std::byte* out = sum.out + j * sizeof(T);
    if (sum.next_out != nullptr) Totals::fetch(sum.next_out + j * sizeof(T));
    Totals totals(sum.includes_out ? out : nullptr);
    int64_t i = sum.terms.is_wide ? add_plain_terms(totals, sum, source, static_cast<const int64_t*>(sum.terms.data))
                                  : add_plain_terms(totals, sum, source, static_cast<const int32_t*>(sum.terms.data));
    for (; i < sum.count; ++i) {
      Totals::fetch(source + sum.terms[std::min(i + sum.ahead, sum.known_terms - 1)] * sum.scale);
      if (sum.terms[i] == sum.skipped) continue;
      totals.add(source + sum.terms[i] * sum.scale, weights != nullptr ? static_cast<Accumulator<T>>(weights[i]) : 1);
    }
    totals.store(out, sum.divisor);
  }
  return j;
}

template <class T>
void sum_rows_as(const RowSum& sum) {
  const hn::ScalableTag<Accumulator<T>> d;
  int64_t j = 0;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    j = sum_strips<T, 8>(d, sum, j);
    j = sum_strips<T, 4>(d, sum, j);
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
