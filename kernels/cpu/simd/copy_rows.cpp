#include <hwy/cache_control.h>

#include "simd/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/copy_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE void copy_vector(D d, const std::byte* from, std::byte* to) {
  hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from)), d, reinterpret_cast<uint8_t*>(to));
}

/// The last vector overlaps the one before it, so no row needs a scalar tail.
template <class D>
void copy_cached(D d, const Batch batch, int64_t size) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t last = batch.width * size - lanes;
  const Lookahead ahead(batch.width * size);
  for (int64_t i = -ahead.rows(); i < batch.count; ++i) {
    if (const int64_t next = i + ahead.rows(); next < batch.count) {
      ahead.fetch(batch.from.data + batch.from.offsets[next] * size);
      ahead.fetch(batch.to.data + batch.to.offsets[next] * size);
    }
    if (i < 0) continue;
    const std::byte* from = batch.from.data + batch.from.offsets[i] * size;
    std::byte* to = batch.to.data + batch.to.offsets[i] * size;
    for (int64_t j = 0; j < last; j += lanes) copy_vector(d, from + j, to + j);
    copy_vector(d, from + last, to + last);
  }
}

template <class D>
void copy_streamed(D d, const Batch batch, int64_t size) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t words = batch.width * size / 4;
  const Lookahead ahead(batch.width * size);
  for (int64_t i = -ahead.rows(); i < batch.count; ++i) {
    if (const int64_t next = i + ahead.rows(); next < batch.count) {
      ahead.fetch(batch.from.data + batch.from.offsets[next] * size);
    }
    if (i < 0) continue;
    const auto* from = reinterpret_cast<const uint32_t*>(batch.from.data + batch.from.offsets[i] * size);
    auto* to = reinterpret_cast<uint32_t*>(batch.to.data + batch.to.offsets[i] * size);
    for (int64_t j = 0; j < words; j += lanes) hn::Stream(hn::LoadU(d, from + j), d, to + j);
  }
}

/// Whether each row of `to` starts and ends on a multiple of `bytes`.
inline bool is_aligned(const Batch& batch, int64_t size, uint64_t bytes) {
  int64_t offsets = batch.width;
  for (int64_t i = 0; i < batch.count; ++i) offsets |= batch.to.offsets[i];
  return (reinterpret_cast<uintptr_t>(batch.to.data) | offsets * size) % bytes == 0;
}

void copy_rows(const Batch& batch, int64_t size, Stores stores) {
  if (HWY_TARGET != HWY_SCALAR && stores == Stores::streamed) {
    if (is_aligned(batch, size, HWY_MAX_BYTES)) return copy_streamed(hn::ScalableTag<uint32_t>(), batch, size);
    if (is_aligned(batch, size, kSmallestVector)) return copy_streamed(hn::CappedTag<uint32_t, 4>(), batch, size);
  }
  if (batch.width * size >= HWY_MAX_BYTES) return copy_cached(hn::ScalableTag<uint8_t>(), batch, size);
  copy_cached(hn::CappedTag<uint8_t, kSmallestVector>(), batch, size);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(copy_rows);

void copy_rows(const Batch& batch, int64_t element_size, Stores stores) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(batch, element_size, stores);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace primref::cpu
#endif
