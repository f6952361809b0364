#include "rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/combine_rows.cpp"
#include <hwy/foreach_target.h>

#include "floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

template <Combine kCombine, class D, class T>
HWY_INLINE void combine_vector(D d, Accumulator<T>* to, const T* from) {
  const auto total = hn::LoadU(d, to);
  const auto term = load_widened(d, from);
  if constexpr (kCombine == Combine::sum) {
    hn::StoreU(hn::Add(total, term), d, to);
  } else {
    const auto stays = kCombine == Combine::amax ? hn::Gt(total, term) : hn::Lt(total, term);
    hn::StoreU(hn::IfThenElse(hn::Or(stays, hn::IsNaN(total)), total, term), d, to);
  }
}

template <Combine kCombine, int64_t kWidth>
void combine_short_rows(const Batch batch, int64_t ahead) {
  const hn::CappedTag<float, kWidth> d;
  for (int64_t i = 0; i < batch.count; ++i) {
    auto* to = batch.to.at<float>(i);
    const float* from = batch.from.at<float>(i);
    if (HWY_LIKELY(i + ahead < batch.count)) {
#pragma GCC unroll 4
      for (size_t j = 0; j < kWidth; j += kCacheLine / sizeof(float)) {
        prefetch(batch.to.at<float>(i + ahead) + j);
        prefetch(batch.from.at<float>(i + ahead) + j);
      }
    }
#pragma GCC unroll 8
    for (size_t j = 0; j < kWidth; j += hn::Lanes(d)) combine_vector<kCombine>(d, to + j, from + j);
  }
}

template <Combine kCombine, class T>
void combine_rows(const Batch& given) {
  using Total = Accumulator<T>;
  constexpr int64_t kLine = kCacheLine / sizeof(Total);
  const Batch batch = given;
  const int64_t ahead = rows_ahead(batch.width * sizeof(Total));
  const bool straddles = straddles_lines(batch.to.at<Total>(0), batch.width * sizeof(Total));
  if constexpr (std::is_same_v<T, float>) {
    const auto combine_all = [&](auto bytes) { combine_short_rows<kCombine, bytes() / sizeof(T)>(batch, ahead); };
    if (!straddles && with_usual_row_bytes(batch.width * sizeof(T), combine_all)) return;
  }
  for (int64_t i = 0; i < batch.count; ++i) {
    auto* to = batch.to.at<Total>(i);
    const T* from = batch.from.at<T>(i);
    const auto fetch = [&, next = std::min(i + ahead, batch.count - 1)](int64_t j) {
      prefetch(batch.to.at<Total>(next) + j);
      prefetch(batch.from.at<T>(next) + j);
    };
    const hn::CappedTag<Total, kLine> wide;
    const hn::CappedTag<Total, 4> narrow;
    int64_t j = 0;
    for (; j + kLine <= batch.width; j += kLine) {
      fetch(j);
#pragma GCC unroll 4
      for (size_t k = 0; k < kLine; k += hn::Lanes(wide)) combine_vector<kCombine>(wide, to + j + k, from + j + k);
    }
    if (straddles) fetch(batch.width - 1);
    if (j == batch.width) continue;
    fetch(j);
    for (const int64_t lanes = hn::Lanes(narrow); j + lanes <= batch.width; j += lanes)
      combine_vector<kCombine>(narrow, to + j, from + j);
    for (; j < batch.width; ++j) combine_vector<kCombine>(hn::CappedTag<Total, 1>(), to + j, from + j);
  }
}

template <class D>
HWY_INLINE void add_scaled(D d, float* to, const float* from, float factor) {
  hn::StoreU(hn::Add(hn::LoadU(d, to), hn::Mul(hn::LoadU(d, from), hn::Set(d, factor))), d, to);
}

/// The width of a group may be a constant.
HWY_INLINE void add_scaled_groups(const Batch batch, Matrix<const float> factors, int64_t groups, auto each) {
  constexpr int64_t kLine = kCacheLine / sizeof(float);
  const hn::CappedTag<float, kLine> wide;
  const hn::CappedTag<float, 4> narrow;
  const int64_t width = groups * each;
  const int64_t ahead = rows_ahead(width * sizeof(float));
  const bool straddles = straddles_lines(batch.from.at<float>(0), width * sizeof(float));
  for (int64_t i = 0; i < batch.count; ++i) {
    const auto fetch = [&, next = std::min(i + ahead, batch.count - 1)](int64_t j) {
      prefetch(batch.to.at<float>(next) + j);
      prefetch(batch.from.at<float>(next) + j);
    };
    for (int64_t j = 0; j < width; j += kLine) fetch(j);
    if (straddles) fetch(width - 1);
    auto* to = batch.to.at<float>(i);
    const float* from = batch.from.at<float>(i);
    for (int64_t group = 0; group < groups; ++group, to += each, from += each) {
      const float factor = *factors.at(i, group).data;
      int64_t j = 0;
      for (const int64_t lanes = hn::Lanes(wide); j + lanes <= each; j += lanes)
        add_scaled(wide, to + j, from + j, factor);
      for (const int64_t lanes = hn::Lanes(narrow); j + lanes <= each; j += lanes)
        add_scaled(narrow, to + j, from + j, factor);
      for (; j < each; ++j) add_scaled(hn::CappedTag<float, 1>(), to + j, from + j, factor);
    }
  }
}

void add_scaled_rows(const Batch& batch, Matrix<const float> factors, int64_t groups) {
  const auto add_usual = [&](auto bytes) {
    add_scaled_groups(batch, factors, groups, std::integral_constant<int64_t, bytes() / sizeof(float)>());
  };
  const int64_t each = batch.width / groups;
  if (!with_usual_row_bytes(each * sizeof(float), add_usual)) add_scaled_groups(batch, factors, groups, each);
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
  if (combine != Combine::sum) return nullptr;
  if (dtype == DType::int32) return combine_rows<Combine::sum, uint32_t>;
  if (dtype == DType::int64) return combine_rows<Combine::sum, uint64_t>;
  if (dtype == DType::float16) return combine_rows<Combine::sum, Float16>;
  return dtype == DType::bfloat16 ? combine_rows<Combine::sum, BFloat16> : nullptr;
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(row_combiner);
HWY_EXPORT(add_scaled_rows);

void add_scaled_rows(const Batch& batch, Matrix<const float> factors, int64_t groups) {
  HWY_DYNAMIC_DISPATCH(add_scaled_rows)(batch, factors, groups);
}

Mover row_combiner(Combine combine, DType dtype) { return HWY_DYNAMIC_DISPATCH(row_combiner)(combine, dtype); }

}  // namespace primref::cpu
#endif
