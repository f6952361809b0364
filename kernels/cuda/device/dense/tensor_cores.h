// Products of float32 on tensor cores, and copies into shared memory that run beside them. The host has stand-ins.
//
// A tensor core takes TF32, which has 11 of float32's 24 bits. So each factor is split into a high and a low part, and
// a product is `high * high + high * low + low * high`. What that leaves out is about as large as a float32's rounding.
#pragma once

#include <primref/functors/platform.h>

#include "../cooperation.h"
#include "attention.h"

namespace primref::cuda {

PRIMREF_DEVICE float multiply_add(float a, float b, float c) { return PRIMREF_LIBM(fmaf)(a, b, c); }
/// Returns the other operand if one operand is NaN.
PRIMREF_DEVICE float larger(float a, float b) { return PRIMREF_LIBM(fmaxf)(a, b); }

/// A lane's share of an operand of `multiply_tiles`.
template <int kCount>
struct SplitShare {
  std::array<float, kCount> high;
  std::array<float, kCount> low;
};

/// Veltkamp's split, which rounds the high part to nearest. An infinity, or a magnitude over 4e34, gives NaN.
template <size_t kCount>
PRIMREF_DEVICE SplitShare<kCount> split(const std::array<float, kCount>& values) {
  constexpr float kDropped = 1 << 13;
  SplitShare<kCount> parts;
  PRIMREF_UNROLL
  for (size_t i = 0; i < kCount; ++i) {
    parts.high[i] = multiply_add(values[i], -kDropped, values[i] * (kDropped + 1));
    parts.low[i] = values[i] - parts.high[i];
  }
  return parts;
}

// `multiply_tiles` does `sums += left @ right` for a whole warp, with a left of 16 x 8 and a right of 8 x 8. Lane
// `4 * g + t` holds these elements:
//
//     left:  [g, t], [g + 8, t], [g, t + 4], [g + 8, t + 4]
//     right: [t, g], [t + 4, g]
//     sums:  [g, 2t], [g, 2t + 1], [g + 8, 2t], [g + 8, 2t + 1]
//
// It rounds the sums toward zero, so long sums must be finished with ordinary additions.
#ifdef __CUDACC__

PRIMREF_DEVICE void multiply_tiles(std::array<float, 4>& sums, const std::array<float, 4>& left,
                                   const std::array<float, 2>& right) {
  using functors::bits_of;
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(bits_of(left[0])), "r"(bits_of(left[1])), "r"(bits_of(left[2])), "r"(bits_of(left[3])),
        "r"(bits_of(right[0])), "r"(bits_of(right[1])));
}

/// Within 2 ulps. A subnormal result is 0.
PRIMREF_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

/// The target, in shared memory, gets zeros unless `is_present`. It may be read after `finish_copies`.
PRIMREF_DEVICE void start_copy(Quad* target, const Quad* source, bool is_present) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(static_cast<uint32_t>(__cvta_generic_to_shared(target))),
      "l"(source), "r"(is_present ? 16 : 0)
      : "memory");
}
PRIMREF_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#else

inline void multiply_tiles(std::array<float, 4>& sums, const std::array<float, 4>& left,
                           const std::array<float, 2>& right) {
  struct Operands {
    std::array<std::array<float, 8>, 16> left;
    std::array<std::array<float, 8>, 8> right;
  };
  static thread_local std::array<Operands, 32> by_warp;
  Operands& shared = by_warp[thread_number() / kWarpLanes];
  const uint32_t g = thread_number() % kWarpLanes / 4;
  const uint32_t t = thread_number() % 4;
  const auto as_tf32 = [](float value) { return functors::float_of(functors::bits_of(value) & 0xffffe000); };
  for (int i = 0; i < 4; ++i) shared.left[g + i % 2 * 8][t + i / 2 * 4] = as_tf32(left[i]);
  for (int i = 0; i < 2; ++i) shared.right[t + i * 4][g] = as_tf32(right[i]);
  // A shuffle makes the lanes wait for each other.
  shuffle_xor(0, 1);
  for (int i = 0; i < 4; ++i) {
    double sum = sums[i];
    for (int k = 0; k < 8; ++k) sum += double{shared.left[g + i / 2 * 8][k]} * shared.right[k][2 * t + i % 2];
    sums[i] = static_cast<float>(std::bit_cast<double>(std::bit_cast<uint64_t>(sum) >> 29 << 29));
  }
  shuffle_xor(0, 1);
}

inline float power_of_two(float exponent) { return exponent < -126 ? 0 : __builtin_exp2f(exponent); }
inline void start_copy(Quad* target, const Quad* source, bool is_present) { *target = is_present ? *source : Quad{}; }
inline void finish_copies() {}

#endif

}  // namespace primref::cuda
