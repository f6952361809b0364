// Lets a plain loop use AVX2 or AVX-512 where the processor has it. No multiplication is fused, so results stay the
// same.
#pragma once

#include <hwy/targets.h>

#include <type_traits>

namespace primref::cpu {

#if HWY_ARCH_X86
template <auto kLoop, class... Parameters>
[[gnu::target("avx2"), gnu::flatten]] std::invoke_result_t<decltype(kLoop), Parameters...> with_avx2(
    Parameters... arguments) {
  return kLoop(arguments...);
}

template <auto kLoop, class... Parameters>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl"), gnu::flatten]] std::invoke_result_t<decltype(kLoop), Parameters...>
with_avx512(Parameters... arguments) {
  return kLoop(arguments...);
}
#endif

/// The loop, in its quickest form. To keep the build short, only those over elements of four bytes use AVX-512.
template <class Element, auto kLoop>
auto widest() {
#if HWY_ARCH_X86
  static const int64_t kTargets = hwy::SupportedTargets();
  if constexpr (sizeof(Element) == 4) {
    if ((kTargets & HWY_AVX3) != 0) return static_cast<decltype(kLoop)>(with_avx512<kLoop>);
  }
  if ((kTargets & HWY_AVX2) != 0) return static_cast<decltype(kLoop)>(with_avx2<kLoop>);
#endif
  return kLoop;
}

}  // namespace primref::cpu
