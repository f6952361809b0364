// The most common access, in a kernel with few arguments: one list of indices picks rows, the same ones in each of
// several tables. Its first blocks may check all the indices and tell the host, which then waits for no more than that.
#pragma once

#include "atomics.h"
#include "lookup.h"

namespace primref::cuda {

/// How some blocks of a kernel tell the host that they have checked a call's indices. The host watches the word.
struct Answer {
  /// On the device, and 0 between uses. Counts the blocks in its low half, and those that refuse in its high half.
  uint64_t* arrivals = nullptr;
  uint64_t* on_host = nullptr;
  uint64_t ticket = 0;

  constexpr uint64_t word_for(bool is_refused) const { return 2 * ticket + (is_refused ? 1 : 0); }

  /// Every thread of `blocks` blocks must call it once.
  PRIMREF_DEVICE void give(bool refuses, uint32_t blocks) const {
#ifdef __CUDACC__
    uint64_t tally = uint64_t{__syncthreads_or(refuses) != 0} << 32 | 1;
    if (threadIdx.x != 0) return;
    if (blocks > 1) {
      tally += fetch_and_add(arrivals, tally);
      if (static_cast<uint32_t>(tally) < blocks) return;
      *arrivals = 0;
      __threadfence_system();
    }
#else
    const uint64_t tally = *arrivals += uint64_t{refuses} << 32 | 1;
    if (static_cast<uint32_t>(tally) < blocks * kBlockThreads) return;
    *arrivals = 0;
#endif
    *static_cast<volatile uint64_t*>(on_host) = word_for(tally >> 32 != 0);
  }
};

/// Items are the words of [tables, indices, words], and strides are in words.
struct MoveRows {
  /// How many batches of indices a thread of a checking block reads.
  static constexpr uint32_t kCheckedBatches = 4;

  bool gathers;
  int word_bytes;
  uint32_t count;
  Divisor<uint32_t> words;
  Divisor<uint32_t> index_count;

  Indices indices;
  uint32_t index_stride;
  int64_t low;
  int64_t high;

  struct Side {
    void* data;
    uint32_t table_stride;
    uint32_t row_stride;
  };
  Side indexed;
  Side plain;

  Alarm alarm;
  Answer answer;
  /// 0 if no answer is wanted.
  uint32_t checking_blocks;

  void ask_for(Answer wanted) {
    answer = wanted;
    checking_blocks = blocks_for_batches((index_count.value() + kCheckedBatches - 1) / kCheckedBatches);
  }
  PRIMREF_DEVICE Batch<int64_t> indices_at(Batch<uint32_t> positions) const {
    for (uint32_t& position : positions) position *= index_stride;
    return indices[positions];
  }
  PRIMREF_DEVICE bool is_in_range(int64_t index) const { return index >= low && index < high; }

  PRIMREF_DEVICE void check(Thread thread) const {
    bool in_range = true;
    for (uint32_t k = 0; k < kCheckedBatches; ++k) {
      const Thread turn{thread.block * kCheckedBatches + k, thread.lane};
      for (const int64_t index : indices_at(turn.batch(index_count.value()))) in_range &= is_in_range(index);
    }
    answer.give(!in_range, checking_blocks);
  }

  void launch(auto run) const;
};

/// A scatter has only one index, so every thread reaches the same verdict before it writes.
template <class Word, bool kGathers>
struct MoveRowWords {
  MoveRows move;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    if (thread.block < move.checking_blocks) return move.check(thread);
    thread.block -= move.checking_blocks;
    const Batch<uint32_t> items = thread.batch(move.count);
    Batch<uint32_t> positions;
    Batch<uint32_t> in_indexed;
    Batch<uint32_t> in_plain;
    for (int k = 0; k < kBatchItems; ++k) {
      const uint32_t row = move.words.divide(items[k]);
      const uint32_t word = items[k] - row * move.words.value();
      const uint32_t table = move.index_count.divide(row);
      positions[k] = row - table * move.index_count.value();
      in_indexed[k] = table * move.indexed.table_stride + word;
      in_plain[k] = table * move.plain.table_stride + positions[k] * move.plain.row_stride + word;
    }
    const Batch<int64_t> indices = move.indices_at(positions);
    bool in_range = true;
    for (int k = 0; k < kBatchItems; ++k) {
      in_range &= move.is_in_range(indices[k]);
      in_indexed[k] += static_cast<uint32_t>(indices[k] + (indices[k] < 0 ? move.high : 0)) * move.indexed.row_stride;
    }
    if (!in_range) return move.alarm.raise();

    const auto* source = static_cast<const Word*>(kGathers ? move.indexed.data : move.plain.data);
    auto* target = static_cast<Word*>(kGathers ? move.plain.data : move.indexed.data);
    Batch<Word> words;
    for (int k = 0; k < kBatchItems; ++k) words[k] = source[kGathers ? in_indexed[k] : in_plain[k]];
    if (!kGathers && move.alarm.is_raised()) return;
    for (int k = 0; k < kBatchItems; ++k) {
      if (thread.batch_item<uint32_t>(k) < move.count) target[kGathers ? in_plain[k] : in_indexed[k]] = words[k];
    }
  }
};

void MoveRows::launch(auto run) const {
  const uint64_t blocks = checking_blocks + blocks_for_batches(count);
  with_word(word_bytes, [&]<class Word>(Word) {
    gathers ? run(MoveRowWords<Word, true>{*this}, blocks) : run(MoveRowWords<Word, false>{*this}, blocks);
  });
}

}  // namespace primref::cuda
