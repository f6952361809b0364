#include "stores.h"

#include "batch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/stores.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Uses the widest vectors that fit. The last one of a row may overlap the one before.
template <class T, bool kHasResidual, size_t kMostLanes = hn::MaxLanes(hn::ScalableTag<T>())>
void store_rows(const Store<T>& given) {
  constexpr auto kLanes = static_cast<int64_t>(kMostLanes);
  if constexpr (kLanes > 1) {
    if (given.columns < kLanes) return store_rows<T, kHasResidual, kMostLanes / 2>(given);
  }
  // The compiler must take a vector's store to change any memory, but not a local copy.
  const Store<T> store = given;
  const hn::CappedTag<T, kMostLanes> d;
  const auto low = hn::Set(d, store.low);
  const auto high = hn::Set(d, store.high);
  const int64_t last = store.columns - kLanes;
#pragma GCC unroll 1
  for (int64_t i = 0; i < store.rows; ++i) {
    const Affine<T>& map = store.maps[i * store.map_stride];
    const auto center = hn::Set(d, map.center);
    const auto scale = hn::Set(d, map.scale);
    const auto shift = hn::Set(d, map.shift);
    const T* from = store.from.data + i * store.from.row_stride;
    const int64_t start = i * store.to.row_stride;
    // A tile has more rows than the processor can follow by itself. The next tile usually lies to the right.
    prefetch_at(reinterpret_cast<uintptr_t>(store.to.data + start) + 2 * store.columns * sizeof(T) - 1);
    const auto store_vector = [&](int64_t j) HWY_ATTR {
      auto y = hn::Add(hn::Mul(hn::Sub(hn::LoadU(d, from + j), center), scale), shift);
      if constexpr (kHasResidual) y = hn::Add(y, hn::LoadU(d, store.residual + start + j));
      y = hn::IfThenElse(hn::Le(y, low), low, y);
      hn::StoreU(hn::IfThenElse(hn::Ge(y, high), high, y), d, store.to.data + start + j);
    };
#pragma GCC unroll 1
    for (int64_t j = 0; j < last; j += kLanes) store_vector(j);
    store_vector(last);
  }
}

template <class T>
void store(const Store<T>& rows) {
  rows.residual != nullptr ? store_rows<T, true>(rows) : store_rows<T, false>(rows);
}

auto float_store_loop() -> void (*)(const Store<float>&) { return store<float>; }
auto double_store_loop() -> void (*)(const Store<double>&) { return store<double>; }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_store_loop);
HWY_EXPORT(double_store_loop);

template <>
auto store_loop() -> void (*)(const Store<float>&) {
  return HWY_DYNAMIC_DISPATCH(float_store_loop)();
}

template <>
auto store_loop() -> void (*)(const Store<double>&) {
  return HWY_DYNAMIC_DISPATCH(double_store_loop)();
}

}  // namespace primref::cpu
#endif
