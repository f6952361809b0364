// Atomic updates. On the host, where threads take turns, they are plain ones.
#pragma once

#include <utility>

#include "numbers.h"

namespace primref::cuda {

#ifdef __CUDACC__
PRIMREF_DEVICE uint32_t load_atomically(const uint32_t* from) { return *static_cast<const volatile uint32_t*>(from); }
PRIMREF_DEVICE void set_bits_atomically(uint32_t* to, uint32_t bits) { atomicOr(to, bits); }
/// These give the value from before.
PRIMREF_DEVICE uint32_t compare_and_swap(uint32_t* to, uint32_t expected, uint32_t value) {
  return atomicCAS(to, expected, value);
}
PRIMREF_DEVICE uint32_t fetch_and_add(uint32_t* to, uint32_t term) { return atomicAdd(to, term); }
PRIMREF_DEVICE uint64_t fetch_and_add(uint64_t* to, uint64_t term) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(to), term);
}

template <int kCount>
PRIMREF_DEVICE void add_atomically(Pack<float, kCount>* to, Pack<float, kCount> term) {
  for (int i = 0; i < kCount; ++i) atomicAdd(&to->values[i], term.values[i]);
}

#if __CUDA_ARCH__ >= 900
PRIMREF_DEVICE void add_atomically(Pack<float, 4>* to, Pack<float, 4> term) {
  atomicAdd(reinterpret_cast<float4*>(to), std::bit_cast<float4>(term));
}
#endif

template <class Integer>
PRIMREF_DEVICE void bound_bits(float* to, Integer bits, bool raises) {
  raises ? atomicMax(reinterpret_cast<Integer*>(to), bits) : atomicMin(reinterpret_cast<Integer*>(to), bits);
}
#else
inline uint32_t load_atomically(const uint32_t* from) { return *from; }
inline void set_bits_atomically(uint32_t* to, uint32_t bits) { *to |= bits; }
inline uint32_t compare_and_swap(uint32_t* to, uint32_t expected, uint32_t value) {
  return *to == expected ? std::exchange(*to, value) : *to;
}
template <class Integer>
Integer fetch_and_add(Integer* to, Integer term) {
  return std::exchange(*to, *to + term);
}

template <int kCount>
void add_atomically(Pack<float, kCount>* to, Pack<float, kCount> term) {
  for (int i = 0; i < kCount; ++i) to->values[i] += term.values[i];
}

template <class Integer>
void bound_bits(float* to, Integer bits, bool raises) {
  const auto held = std::bit_cast<Integer>(*to);
  *to = std::bit_cast<float>(raises ? std::max(held, bits) : std::min(held, bits));
}
#endif

/// Keeps the larger or the smaller of each pair. The outcome is the same in any order, because the comparison is total:
/// -0 is below +0, and a NaN, which wins, is written as the one pattern that lies beyond all others.
template <int kCount>
PRIMREF_DEVICE void keep_extreme_atomically(Pack<float, kCount>* to, Pack<float, kCount> term, bool largest) {
  // An element only ever moves one way, so even a stale look at it can rule a term out. Most terms are.
  const Pack<float, kCount> seen = *to;
  for (int i = 0; i < kCount; ++i) {
    const float held = seen.values[i];
    const float value = term.values[i];
    const uint32_t bits = is_nan(value) ? (largest ? INT32_MAX : UINT32_MAX) : std::bit_cast<uint32_t>(value);
    if (is_nan(held) || (largest ? held > value : held < value) || std::bit_cast<uint32_t>(held) == bits) continue;
    // As integers, positive floats are in order and negative ones are in reverse order.
    if (bits <= INT32_MAX) {
      bound_bits(&to->values[i], static_cast<int32_t>(bits), largest);
    } else {
      bound_bits(&to->values[i], bits, !largest);
    }
  }
}

}  // namespace primref::cuda
