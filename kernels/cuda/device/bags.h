// `embedding_bag` in one pass: one thread for each word of each bag's result.
#pragma once

#include "numbers.h"
#include "runs.h"

namespace primref::cuda {

/// Both lists are contiguous.
struct BagLists {
  Indices indices;
  uint64_t index_count;
  Indices offsets;
  uint64_t offset_count;
};

/// Checks both lists, and says which bag each index belongs to.
struct SurveyBags {
  BagLists lists;
  int64_t rows;
  Alarm alarm;
  /// May be absent.
  Indices owners;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto at = thread.item<uint64_t>();
    if (at < lists.offset_count) {
      const int64_t offset = lists.offsets[at];
      const bool rises = at == 0 ? offset == 0 : offset >= lists.offsets[at - 1];
      if (!rises || offset > static_cast<int64_t>(lists.index_count)) alarm.raise();
    }
    if (at >= lists.index_count) return;
    if (const int64_t row = lists.indices[at]; row < 0 || row >= rows) alarm.raise();
    if (owners.data == nullptr) return;
    const auto has_begun = [&](uint64_t bag) { return lists.offsets[bag] <= static_cast<int64_t>(at); };
    owners.set(at, static_cast<int64_t>(first_not<uint64_t>(0, lists.offset_count, has_begun)) - 1);
  }
  void launch(auto run) const { run(*this, blocks_for(std::max(lists.index_count, lists.offset_count))); }
};

/// Strides are in words.
struct ReduceBags {
  DType dtype;
  int64_t word_bytes;
  Alarm alarm;
  BagLists lists;
  /// The row that counts for nothing, or -1.
  int64_t padding;
  const void* weight;
  uint64_t row_stride;
  uint64_t word_stride;
  /// Contiguous, or null.
  const void* per_sample_weights;
  bool averages;

  Divisor<uint64_t> words;
  uint64_t threads;
  void* result;
  /// Absent for a sum.
  Indices sizes;
  /// Present for a maximum, and for nothing else.
  Indices winners;

  void launch(auto run) const;
};

template <class T, int kWidth, bool kTakesMaximum>
struct ReduceBagWords {
  using Word = Pack<T, kWidth>;
  struct State {
    int64_t size = 0;
    std::array<Carried<T>, kWidth> totals{};
    std::array<int64_t, kWidth> winners{};
  };

  ReduceBags bags;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item >= bags.threads || bags.alarm.is_raised()) return;
    const uint64_t bag = bags.words.divide(item);
    const uint64_t word = item - bag * bags.words.value();
    const State state = reduce(bag, static_cast<const Word*>(bags.weight) + word * bags.word_stride);

    Word result;
    for (int i = 0; i < kWidth; ++i) {
      result.values[i] = narrowed<T>(bags.averages && state.size > 0 ? state.totals[i] / state.size : state.totals[i]);
      if constexpr (kTakesMaximum) bags.winners.set(item * kWidth + i, state.winners[i]);
    }
    static_cast<Word*>(bags.result)[item] = result;
    if (word == 0 && bags.sizes.data != nullptr) bags.sizes.set(bag, state.size);
  }

  PRIMREF_DEVICE State reduce(uint64_t bag, const Word* column) const {
    const BagLists& lists = bags.lists;
    const uint64_t end = bag + 1 < lists.offset_count ? lists.offsets[bag + 1] : lists.index_count;
    State state;
    PRIMREF_KEEP_LOOP
    for (uint64_t at = lists.offsets[bag]; at < end; at += kBatchItems) {
      Batch<uint64_t> places;
      Batch<Word> loaded;
      for (int k = 0; k < kBatchItems; ++k) places[k] = std::min<uint64_t>(at + k, end - 1);
      const Batch<int64_t> rows = lists.indices[places];
      for (int k = 0; k < kBatchItems; ++k) loaded[k] = column[rows[k] * bags.row_stride];
      for (int k = 0; k < kBatchItems; ++k) {
        if (at + k < end && rows[k] != bags.padding) take(state, loaded[k], rows[k], at + k);
      }
    }
    return state;
  }

  PRIMREF_DEVICE void take(State& state, const Word& word, int64_t row, uint64_t place) const {
    const T* scales = static_cast<const T*>(bags.per_sample_weights);
    const Carried<T> scale = scales != nullptr ? widened(scales[place]) : 1;
    for (int i = 0; i < kWidth; ++i) {
      const Carried<T> value = widened(word.values[i]);
      if constexpr (!kTakesMaximum) {
        state.totals[i] += value * scale;
      } else if (state.size == 0 || value > state.totals[i]) {
        state.totals[i] = value;
        state.winners[i] = row;
      }
    }
    ++state.size;
  }
};

void ReduceBags::launch(auto run) const {
  FloatingTypes::with(dtype, [&]<class T>(T) {
    if (winners.data != nullptr) return run(ReduceBagWords<T, 1, true>{*this}, blocks_for(threads));
    if (word_bytes == sizeof(T)) return run(ReduceBagWords<T, 1, false>{*this}, blocks_for(threads));
    run(ReduceBagWords<T, kWidestWord / sizeof(T), false>{*this}, blocks_for(threads));
  });
}

}  // namespace primref::cuda
