#include "indices.h"

#include <algorithm>
#include <limits>
#include <utility>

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

/// For each mask of four 64-bit lanes, the 32-bit halves that bring the true ones to the front. Highway's `Compress`
/// has such a table too, but GCC copies that one to the stack for every vector.
alignas(kCacheLine) [[maybe_unused]] constexpr auto kPackingOrders = [] {
  std::array<std::array<uint32_t, 8>, 16> orders{};
  for (uint32_t mask = 0; mask < orders.size(); ++mask) {
    for (uint32_t half = 0, place = 0; half < 8; ++half) {
      if ((mask >> half / 2 & 1) != 0) orders[mask][place++] = half;
    }
  }
  return orders;
}();

#if HWY_MAX_BYTES >= 32
/// Brings the 64-bit lanes that stay to the front.
template <class D>
HWY_INLINE hn::Vec<D> to_front(D d, hn::Vec<D> values, hn::Mask<D> stays) {
  const hn::Repartition<uint32_t, D> halves;
  if constexpr (hn::MaxLanes(D()) == 8) {
    // Only for lanes of 32 bits is Highway's `Compress` one instruction.
    const auto both_halves = hn::MaskFromVec(hn::BitCast(halves, hn::VecFromMask(d, stays)));
    return hn::BitCast(d, hn::Compress(hn::BitCast(halves, values), both_halves));
  } else {
    std::array<uint8_t, 8> bits{};
    hn::StoreMaskBits(d, stays, bits.data());
    const auto order = hn::SetTableIndices(halves, kPackingOrders[bits[0]].data());
    return hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(halves, values), order));
  }
}
#endif

/// Every offset is written, and one that is not kept is overwritten by the next. A branch would be a coin toss.
void keep_rows(Batch& batch, int64_t begin, int64_t end, int64_t* to, int64_t* from) {
  const int64_t* all_to = std::exchange(batch.to.offsets, to);
  const int64_t* all_from = std::exchange(batch.from.offsets, from);
  const int64_t count = batch.count;
  int64_t i = 0;
  int64_t kept = 0;
#if HWY_MAX_BYTES >= 32
  constexpr int64_t kLanes = HWY_MAX_BYTES >= 64 ? 8 : 4;
  const hn::FixedTag<int64_t, kLanes> d;
  for (; i + kLanes <= count; i += kLanes) {
    const auto offsets = hn::LoadU(d, all_to + i);
    const auto sources = hn::LoadU(d, all_from + i);
    const auto stays = hn::AndNot(hn::Lt(offsets, hn::Set(d, begin)), hn::Lt(offsets, hn::Set(d, end)));
    hn::StoreU(to_front(d, offsets, stays), d, to + kept);
    hn::StoreU(to_front(d, sources, stays), d, from + kept);
    kept += static_cast<int64_t>(hn::CountTrue(d, stays));
  }
#endif
  for (; i < count; ++i) {
    const int64_t offset = all_to[i];
    to[kept] = offset;
    from[kept] = all_from[i];
    kept += static_cast<uint64_t>(offset - begin) < static_cast<uint64_t>(end - begin) ? 1 : 0;
  }
  batch.from.is_packed = false;
  batch.count = kept;
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(all_within);
HWY_EXPORT(add_offsets);
HWY_EXPORT(keep_rows);

bool all_within(IndexPointer index, int64_t step, int64_t count, int64_t least, int64_t most) {
  return HWY_DYNAMIC_DISPATCH(all_within)(index, step, count, least, most);
}

bool add_offsets(const Lookup& lookup, int64_t start, int64_t step, int64_t count, const int64_t* addends,
                 int64_t* sums) {
  return HWY_DYNAMIC_DISPATCH(add_offsets)(lookup, start, step, count, addends, sums);
}

void keep_rows(Batch& batch, int64_t begin, int64_t end, int64_t* to, int64_t* from) {
  HWY_DYNAMIC_DISPATCH(keep_rows)(batch, begin, end, to, from);
}

}  // namespace primref::cpu
#endif
