// What a kernel's body may assume. Its threads may run in any order, so the same source runs on a GPU and, one thread
// after another, on the host.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define PRIMREF_DEVICE __device__ __forceinline__
#define PRIMREF_KEEP_LOOP _Pragma("unroll 1")
#define PRIMREF_UNROLL_ALL _Pragma("unroll")
#else
#define PRIMREF_DEVICE inline
#define PRIMREF_KEEP_LOOP
#define PRIMREF_UNROLL_ALL
#endif

namespace primref::cuda {

inline constexpr uint32_t kBlockThreads = 256;
/// How many items a thread takes at once, so that several of its loads are in flight together.
inline constexpr int kBatchItems = 4;

template <class T>
using Batch = std::array<T, kBatchItems>;

struct Thread {
  uint32_t block;
  uint32_t lane;

  /// For a kernel that gives each thread one item.
  template <class Offset>
  PRIMREF_DEVICE Offset item() const {
    return Offset{block} * kBlockThreads + lane;
  }
  /// Neighbouring threads get neighbouring items.
  template <class Offset>
  PRIMREF_DEVICE Offset batch_item(int k) const {
    return (Offset{block} * kBatchItems + k) * kBlockThreads + lane;
  }
  /// The last item stands in for those past the end, so that only stores need a condition.
  template <class Offset>
  PRIMREF_DEVICE Batch<Offset> batch(Offset count) const {
    Batch<Offset> items;
    for (int k = 0; k < kBatchItems; ++k) items[k] = std::min<Offset>(batch_item<Offset>(k), count - 1);
    return items;
  }
};

/// The threads of a block of such a body have one `Shared`. All of them `prepare` it before any runs the body, and all
/// have run the body before any calls `finish`.
template <class Body>
concept SharesMemory = requires {
  typename Body::Shared;
};

inline uint64_t blocks_for(uint64_t items) { return (items + kBlockThreads - 1) / kBlockThreads; }
inline uint64_t blocks_for_batches(uint64_t items) { return blocks_for((items + kBatchItems - 1) / kBatchItems); }

/// `kCount` values that are loaded or stored together.
template <class T, int kCount>
struct alignas(kCount == 1 ? alignof(T) : std::min<size_t>(sizeof(T) * kCount, 16)) Pack {
  std::array<T, kCount> values;
};

inline constexpr int kWidestWord = 16;
using WidestWord = Pack<uint32_t, 4>;

/// Calls `work` with a value of the type in which data moves `bytes` at a time.
template <class Work>
void with_word(int64_t bytes, Work work) {
  if (bytes == 1) return work(uint8_t{});
  if (bytes == 2) return work(uint16_t{});
  if (bytes == 4) return work(uint32_t{});
  if (bytes == 8) return work(uint64_t{});
  work(WidestWord{});
}

#ifdef __CUDACC__
PRIMREF_DEVICE uint32_t high_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
PRIMREF_DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
PRIMREF_DEVICE int count_ones(uint32_t bits) { return __popc(bits); }
#else
inline uint32_t high_product(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t high_product(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline int count_ones(uint32_t bits) { return std::popcount(bits); }
#endif

}  // namespace primref::cuda
