#include "simd/indices.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/indices.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class Index>
bool all_within_as(const Index* index, int64_t step, int64_t count, int64_t least, int64_t most) {
  using Limits = std::numeric_limits<Index>;
  if (least > Limits::max() || most < Limits::min()) return count == 0;
  const hn::ScalableTag<Index> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto low = hn::Set(d, static_cast<Index>(std::max<int64_t>(least, Limits::min())));
  const auto high = hn::Set(d, static_cast<Index>(std::min<int64_t>(most, Limits::max())));
  auto outside = hn::FirstN(d, 0);
  int64_t i = 0;
  for (const int64_t end = step == 1 ? count - lanes : -1; i <= end; i += lanes) {
    const auto values = hn::LoadU(d, index + i);
    outside = hn::Or(outside, hn::Or(hn::Lt(values, low), hn::Gt(values, high)));
  }
  for (; i < count; ++i) {
    if (index[i * step] < least || index[i * step] > most) return false;
  }
  return hn::AllFalse(d, outside);
}

bool all_within(IndexPointer index, int64_t step, int64_t count, int64_t least, int64_t most) {
  return index.is_wide ? all_within_as(static_cast<const int64_t*>(index.data), step, count, least, most)
                       : all_within_as(static_cast<const int32_t*>(index.data), step, count, least, most);
}

template <class Index>
bool add_offsets_as(const Lookup lookup, const Index* index, int64_t step, int64_t count, const int64_t* addends,
                    int64_t* sums) {
  const int64_t wrap = lookup.wraps ? lookup.extent : 0;
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  // Few instruction sets multiply 64-bit lanes, but all give the 64-bit product of 32-bit ones.
  if (step == 1 && std::max(lookup.extent, lookup.stride) <= UINT32_MAX) {
    const hn::ScalableTag<int64_t> d;
    const hn::Repartition<uint32_t, decltype(d)> halves;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    const auto stride = hn::Set(halves, static_cast<uint32_t>(lookup.stride));
    const auto last = hn::Set(d, lookup.extent - 1);
    const auto turn = hn::Set(d, wrap);
    auto signs = hn::Zero(d);
    for (; i + lanes <= count; i += lanes) {
      hn::Vec<decltype(d)> at;
      if constexpr (sizeof(Index) == 8) {
        at = hn::LoadU(d, index + i);
      } else {
        at = hn::PromoteTo(d, hn::LoadU(hn::Rebind<Index, decltype(d)>(), index + i));
      }
      at = hn::Add(at, hn::IfThenElseZero(hn::Lt(at, hn::Zero(d)), turn));
      signs = hn::Or(signs, hn::Or(at, hn::Sub(last, at)));
      const auto offsets = hn::BitCast(d, hn::MulEven(hn::BitCast(halves, at), stride));
      hn::StoreU(hn::Add(offsets, hn::LoadU(d, addends + i)), d, sums + i);
    }
    if (!hn::AllFalse(d, hn::Lt(signs, hn::Zero(d)))) return false;
  }
#endif
  for (; i < count; ++i) {
    const int64_t at = index[i * step] + (index[i * step] < 0 ? wrap : 0);
    if (at < 0 || at >= lookup.extent) return false;
    sums[i] = addends[i] + at * lookup.stride;
  }
  return true;
}

bool add_offsets(const Lookup& lookup, int64_t start, int64_t step, int64_t count, const int64_t* addends,
                 int64_t* sums) {
  const void* first = (lookup.index + start).data;
  return lookup.index.is_wide ? add_offsets_as(lookup, static_cast<const int64_t*>(first), step, count, addends, sums)
                              : add_offsets_as(lookup, static_cast<const int32_t*>(first), step, count, addends, sums);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(all_within);
HWY_EXPORT(add_offsets);

bool all_within(IndexPointer index, int64_t step, int64_t count, int64_t least, int64_t most) {
  return HWY_DYNAMIC_DISPATCH(all_within)(index, step, count, least, most);
}

bool add_offsets(const Lookup& lookup, int64_t start, int64_t step, int64_t count, const int64_t* addends,
                 int64_t* sums) {
  return HWY_DYNAMIC_DISPATCH(add_offsets)(lookup, start, step, count, addends, sums);
}

}  // namespace primref::cpu
#endif
