// Selection by a mask: pack it into bits, sum the bit counts, and then each true element knows its place.
#pragma once

#include "offset_map.h"

namespace primref::cuda {

inline constexpr uint32_t kGroupBits = 32;

struct PackMask {
  /// Contiguous.
  const uint8_t* mask;
  uint64_t count;
  uint32_t* groups;
  int64_t* ones;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto group = thread.item<uint64_t>();
    const uint64_t first = group * kGroupBits;
    if (first >= count) return;
    uint32_t bits = 0;
    if (first + kGroupBits <= count && reinterpret_cast<uintptr_t>(mask) % kWidestWord == 0) {
      const auto flags = *reinterpret_cast<const Pack<uint32_t, kGroupBits / 4>*>(mask + first);
      for (uint32_t i = 0; i < kGroupBits; ++i) bits |= (flags.values[i / 4] >> i % 4 * 8 & 0xff) != 0 ? 1U << i : 0;
    } else {
      for (uint32_t i = 0; i < kGroupBits && first + i < count; ++i) bits |= mask[first + i] != 0 ? 1U << i : 0;
    }
    groups[group] = bits;
    ones[group] = count_ones(bits);
  }
  void launch(auto run) const { run(*this, blocks_for((count + kGroupBits - 1) / kGroupBits)); }
};

/// Writes a word for each true element: the source's at the element's offset, or without a source the offset itself.
template <class Offset>
struct Compact {
  int64_t word_bytes;
  Offset count;
  const uint32_t* groups;
  /// Up to and including each group.
  const int64_t* ones_so_far;
  const void* source;
  void* target;
  OffsetMap<Offset> in_source;

  void launch(auto run) const;
};

template <class Offset, class Word>
struct CompactWords {
  Compact<Offset> compact;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const Batch<Offset> items = thread.batch(compact.count);
    const Batch<Offset> offsets = compact.in_source(items);
    Batch<Word> words;
    Batch<uint32_t> bits_from_here;
    Batch<Offset> ends;
    for (int k = 0; k < kBatchItems; ++k) {
      words[k] = word_at(offsets[k]);
      bits_from_here[k] = compact.groups[items[k] / kGroupBits] >> items[k] % kGroupBits;
      ends[k] = static_cast<Offset>(compact.ones_so_far[items[k] / kGroupBits]);
    }
    for (int k = 0; k < kBatchItems; ++k) {
      if (thread.batch_item<Offset>(k) < compact.count && (bits_from_here[k] & 1) != 0)
        static_cast<Word*>(compact.target)[ends[k] - count_ones(bits_from_here[k])] = words[k];
    }
  }
  PRIMREF_DEVICE Word word_at(Offset offset) const {
    if constexpr (std::is_same_v<Word, uint64_t>) {
      if (compact.source == nullptr) return offset;
    }
    return static_cast<const Word*>(compact.source)[offset];
  }
};

template <class Offset>
void Compact<Offset>::launch(auto run) const {
  with_word(word_bytes, [&]<class Word>(Word) { run(CompactWords<Offset, Word>{*this}, blocks_for_batches(count)); });
}

}  // namespace primref::cuda
