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

/// Asks for the cache line so many bytes on, to own it: a line that another core has read is otherwise only shared.
template <class T>
HWY_INLINE void prefetch_for_writing(const T* place, size_t bytes) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(place) + bytes;
#if HWY_ARCH_X86
  // Compilers emit this instruction only for processors that they have been told about. The others ignore it.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);  // NOLINT(performance-no-int-to-ptr)
#endif
}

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
