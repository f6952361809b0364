// The kernels that carry each word between an indexed tensor and a plain one, in any order.
#pragma once

#include "atomics.h"
#include "lookup.h"

namespace primref::cuda {

/// The last three are scatters that update float32 elements atomically.
enum class Motion : uint8_t { gather, scatter, add, keep_largest, keep_smallest };

inline bool is_atomic(Motion motion) { return motion >= Motion::add; }

/// Counts and offsets are in words.
template <class Offset>
struct Move {
  Motion motion;
  int64_t word_bytes;
  Offset count;
  void* indexed;
  void* plain;
  OffsetMap<Offset> in_plain;
  Lookup<Offset> in_indexed;

  void launch(auto run) const;
};

template <class Offset, class Word, Motion kMotion>
struct MoveWords {
  Move<Offset> move;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    constexpr bool kGathers = kMotion == Motion::gather;
    const Batch<Offset> items = thread.batch(move.count);
    const auto [in_indexed, in_range] = move.in_indexed(items);
    const Batch<Offset> in_plain = move.in_plain(items);
    const Word* source = static_cast<const Word*>(kGathers ? move.indexed : move.plain);
    Word* target = static_cast<Word*>(kGathers ? move.plain : move.indexed);

    Batch<Word> words;
    for (int k = 0; k < kBatchItems; ++k) words[k] = source[kGathers ? in_indexed[k] : in_plain[k]];
    if (!kGathers && (!in_range || move.in_indexed.alarm.is_raised())) return;
    for (int k = 0; k < kBatchItems; ++k) {
      if (thread.batch_item<Offset>(k) >= move.count) continue;
      if constexpr (kMotion == Motion::add) {
        add_atomically(target + in_indexed[k], words[k]);
      } else if constexpr (kMotion == Motion::keep_largest || kMotion == Motion::keep_smallest) {
        keep_extreme_atomically(target + in_indexed[k], words[k], kMotion == Motion::keep_largest);
      } else {
        target[kGathers ? in_plain[k] : in_indexed[k]] = words[k];
      }
    }
  }
};

template <class Offset>
void Move<Offset>::launch(auto run) const {
  const uint64_t blocks = blocks_for_batches(count);
  const auto move = [&]<class Word>(Word) {
    if (motion == Motion::gather) return run(MoveWords<Offset, Word, Motion::gather>{*this}, blocks);
    run(MoveWords<Offset, Word, Motion::scatter>{*this}, blocks);
  };
  const auto update = [&]<class Word>(Word) {
    if (motion == Motion::add) return run(MoveWords<Offset, Word, Motion::add>{*this}, blocks);
    if (motion == Motion::keep_largest) return run(MoveWords<Offset, Word, Motion::keep_largest>{*this}, blocks);
    run(MoveWords<Offset, Word, Motion::keep_smallest>{*this}, blocks);
  };
  if (!is_atomic(motion)) return with_word(word_bytes, move);
  word_bytes == kWidestWord ? update(Pack<float, 4>{}) : update(Pack<float, 1>{});
}

/// Repeats a pattern over aligned memory.
struct Fill {
  WidestWord pattern;
  void* target;
  uint64_t bytes;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    for (int k = 0; k < kBatchItems; ++k) {
      const auto word = thread.batch_item<uint64_t>(k);
      if (word < bytes / kWidestWord) static_cast<WidestWord*>(target)[word] = pattern;
    }
    const uint64_t rest = bytes % kWidestWord;
    if (thread.block == 0 && thread.lane < rest)
      static_cast<std::byte*>(target)[bytes - rest + thread.lane] =
          reinterpret_cast<const std::byte*>(&pattern)[thread.lane];
  }
  void launch(auto run) const { run(*this, blocks_for_batches((bytes + kWidestWord - 1) / kWidestWord)); }
};

}  // namespace primref::cuda
