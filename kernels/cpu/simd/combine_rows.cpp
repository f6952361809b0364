#include "simd/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/combine_rows.cpp"
#include <hwy/foreach_target.h>

#include "simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

/// Combines whole vectors from column `j` on, and returns the first column that is left.
template <Combine kCombine, class D, class T>
HWY_INLINE int64_t combine_vectors(D d, Accumulator<T>* to, const T* from, int64_t j, int64_t width) {
  for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); j + lanes <= width; j += lanes) {
    const auto total = hn::LoadU(d, to + j);
    const auto term = load_widened(d, from + j);
    if constexpr (kCombine == Combine::sum) {
      hn::StoreU(hn::Add(total, term), d, to + j);
    } else {
      const auto stays = kCombine == Combine::amax ? hn::Gt(total, term) : hn::Lt(total, term);
      hn::StoreU(hn::IfThenElse(hn::Or(stays, hn::IsNaN(total)), total, term), d, to + j);
    }
  }
  return j;
}

template <Combine kCombine, class T>
void combine_rows(const Batch& given) {
  using Total = Accumulator<T>;
  const Batch batch = given;
  const Lookahead ahead_to(batch.width * sizeof(Total));
  const Lookahead ahead_from(batch.width * sizeof(T));
  for (int64_t i = -ahead_to.rows(); i < batch.count; ++i) {
    if (const int64_t next = i + ahead_to.rows(); next < batch.count) {
      ahead_to.fetch(batch.to.at<Total>(next));
      ahead_from.fetch(batch.from.at<T>(next));
    }
    if (i < 0) continue;
    auto* to = batch.to.at<Total>(i);
    const T* from = batch.from.at<T>(i);
    int64_t j = combine_vectors<kCombine>(hn::ScalableTag<Total>(), to, from, 0, batch.width);
    if (j == batch.width) continue;
    j = combine_vectors<kCombine>(hn::CappedTag<Total, 4>(), to, from, j, batch.width);
    combine_vectors<kCombine>(hn::CappedTag<Total, 1>(), to, from, j, batch.width);
  }
}

template <class T>
Mover float_combiner(Combine combine) {
  if (combine == Combine::amax) return combine_rows<Combine::amax, T>;
  if (combine == Combine::amin) return combine_rows<Combine::amin, T>;
  return combine == Combine::sum ? combine_rows<Combine::sum, T> : nullptr;
}

Mover row_combiner(Combine combine, DType dtype) {
  if (dtype == DType::float32) return float_combiner<float>(combine);
  if (dtype == DType::float64) return float_combiner<double>(combine);
  if (!is_half(dtype) || combine != Combine::sum) return nullptr;
  return dtype == DType::float16 ? combine_rows<Combine::sum, Float16> : combine_rows<Combine::sum, BFloat16>;
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(row_combiner);

Mover row_combiner(Combine combine, DType dtype) { return HWY_DYNAMIC_DISPATCH(row_combiner)(combine, dtype); }

}  // namespace primref::cpu
#endif
