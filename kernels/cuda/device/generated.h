// All that a generated source can use.
#pragma once

#include <primref/functors/functors.h>

#include "alarm.h"
#include "chunks.h"
#include "cooperation.h"

/// A thread computes `count` neighbouring elements, its *lanes*, so that it can load and store them together.
#define PRIMREF_EACH_LANE(count) PRIMREF_UNROLL for (uint32_t k = 0; k < (count); ++k)
#ifdef __CUDACC__
#define PRIMREF_UNROLL_SOME _Pragma("unroll 4")
#define PRIMREF_COPY_BYTES memcpy
#else
#define PRIMREF_COPY_BYTES __builtin_memcpy
#define PRIMREF_UNROLL_SOME
#endif

namespace primref::cuda {

template <int kCount>
PRIMREF_DEVICE void* pointer(const KernelArguments<kCount>& arguments, int i) {
  return reinterpret_cast<void*>(arguments.values[i]);
}

template <int kCount>
PRIMREF_DEVICE Alarm alarm_at(const KernelArguments<kCount>& arguments, int i) {
  return {static_cast<uint64_t*>(pointer(arguments, i)), static_cast<uint64_t*>(pointer(arguments, i + 1)),
          arguments.values[i + 2]};
}

template <class T>
PRIMREF_DEVICE T from_bits(uint64_t low, uint64_t high = 0) {
  const uint64_t words[2] = {low, high};
  T value;
  PRIMREF_COPY_BYTES(&value, words, sizeof value);
  return value;
}

/// An index that is out of range counts as 0. Its check refuses the run, but cannot stop this kernel from reading.
template <class Offset, class Integer>
PRIMREF_DEVICE Offset clamped(Integer index, Offset size) {
  const bool is_inside =
      sizeof(Integer) <= 4 ? index >= 0 && static_cast<uint32_t>(index) < size : static_cast<uint64_t>(index) < size;
  return is_inside ? static_cast<Offset>(index) : 0;
}

template <class T, int kBytes>
struct alignas(kBytes) Word {
  T values[kBytes / sizeof(T)];
};

/// These move `kBytes` at a time, and the address must be a multiple of that.
template <int kBytes, class T, int kLanes>
PRIMREF_DEVICE void load_lanes(T (&lanes)[kLanes], const T* from) {
  constexpr int kEach = kBytes / sizeof(T);
  PRIMREF_UNROLL for (int first = 0; first < kLanes; first += kEach) {
    const Word<T, kBytes> word = *reinterpret_cast<const Word<T, kBytes>*>(from + first);
    PRIMREF_UNROLL for (int i = 0; i < kEach; ++i) lanes[first + i] = word.values[i];
  }
}

template <int kBytes, class T, int kLanes>
PRIMREF_DEVICE void store_lanes(T* to, const T (&lanes)[kLanes]) {
  constexpr int kEach = kBytes / sizeof(T);
  PRIMREF_UNROLL for (int first = 0; first < kLanes; first += kEach) {
    Word<T, kBytes> word;
    PRIMREF_UNROLL for (int i = 0; i < kEach; ++i) word.values[i] = lanes[first + i];
    *reinterpret_cast<Word<T, kBytes>*>(to + first) = word;
  }
}

template <class T>
PRIMREF_DEVICE T shuffled(T value, int lane_mask) {
  constexpr int kWords = (sizeof(T) + 3) / 4;
  uint32_t words[kWords] = {};
  PRIMREF_COPY_BYTES(words, &value, sizeof value);
  PRIMREF_UNROLL for (int i = 0; i < kWords; ++i) words[i] = shuffle_xor(words[i], lane_mask);
  PRIMREF_COPY_BYTES(&value, words, sizeof value);
  return value;
}

/// Combines the values of the `kThreads` neighbouring threads that share a row, in a fixed order, and gives each of
/// them the total. All `kBlockThreads` must call it.
template <int kThreads, int kBlockThreads, class T, class Combine>
PRIMREF_DEVICE T across_row(T value, Combine combine) {
  constexpr int kWarp = 32;
  PRIMREF_UNROLL for (int step = 1; step < kThreads && step < kWarp; step *= 2) value =
      combine(value, shuffled(value, step));
  if constexpr (kThreads > kWarp) {
    constexpr int kWarps = kThreads / kWarp;
    PRIMREF_SHARED T of_warp[kBlockThreads / kWarp];
    if (thread_number() % kWarp == 0) of_warp[thread_number() / kWarp] = value;
    barrier();
    value = of_warp[thread_number() / kThreads * kWarps + thread_number() % kWarps];
    barrier();
    PRIMREF_UNROLL for (int step = 1; step < kWarps; step *= 2) value = combine(value, shuffled(value, step));
  }
  return value;
}

}  // namespace primref::cuda
