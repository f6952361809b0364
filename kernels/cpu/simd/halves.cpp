#include "halves.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/halves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

template <class To, class From>
void convert_all(To* to, const From* from, int64_t count) {
  const hn::ScalableTag<float> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_rounded(d, load_widened(d, from + i), to + i);
#pragma GCC unroll 1
  for (; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

void widen_halves(float* to, const Float16* from, int64_t count) { convert_all(to, from, count); }
void round_to_halves(Float16* to, const float* from, int64_t count) { convert_all(to, from, count); }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(widen_halves);
HWY_EXPORT(round_to_halves);

void convert_halves(float* to, const Float16* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(to, from, count);
}
void convert_halves(Float16* to, const float* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(round_to_halves)(to, from, count);
}

}  // namespace primref::cpu
#endif
