// Lets a plain loop use AVX2 where the processor has it. No multiplication is fused, so its results stay the same.
#pragma once

#include <hwy/targets.h>

namespace primref::cpu {

#if HWY_ARCH_X86
template <auto kLoop, class... Parameters>
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(Parameters... arguments) {
  kLoop(arguments...);
}
#endif

/// The loop, in its quickest form. To keep the build short, only those over elements of four bytes have two.
template <class Element, auto kLoop>
auto widest() {
#if HWY_ARCH_X86
  if constexpr (sizeof(Element) == 4) {
    static const bool kHasAvx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
    if (kHasAvx2) return static_cast<decltype(kLoop)>(with_avx2<kLoop>);
  }
#endif
  return kLoop;
}

}  // namespace primref::cpu
