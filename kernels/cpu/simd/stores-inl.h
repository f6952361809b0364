// The arithmetic of `Finish`, for each loop that stores sums.
#if defined(PRIMREF_CPU_STORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PRIMREF_CPU_STORES_INL_H
#undef PRIMREF_CPU_STORES_INL_H
#else
#define PRIMREF_CPU_STORES_INL_H
#endif

#include <hwy/highway.h>

#include "stores.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Stores a vector of a row's sums. `place` counts from the start of `finish.to`.
template <class D, class T>
HWY_INLINE void store_finished(D d, hn::Vec<D> sums, const Finish<T>& finish, const Affine<T>& map, int64_t place) {
  auto y = hn::Add(hn::Mul(hn::Sub(sums, hn::Set(d, map.center)), hn::Set(d, map.scale)), hn::Set(d, map.shift));
  if (finish.residual != nullptr) y = hn::Add(y, hn::LoadU(d, finish.residual + place));
  const auto low = hn::Set(d, finish.low);
  const auto high = hn::Set(d, finish.high);
  y = hn::IfThenElse(hn::Le(y, low), low, y);
  hn::StoreU(hn::IfThenElse(hn::Ge(y, high), high, y), d, finish.to + place);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
