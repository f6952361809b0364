// Combines each run into its target, one thread for each word of the target's slice.
//
// A long run would keep its threads busy long after the others. So every aligned *chunk* of 32 entries that lies within
// one run is folded beforehand (level 1), then every chunk of 32 such chunks (level 2), and so on, and a run takes the
// largest chunks that it covers. The order of the operations depends on the indices alone.
#pragma once

#include "numbers.h"
#include "runs.h"

namespace primref::cuda {

enum class Combine : uint8_t { last, sum, prod, mean, amax, amin };

inline constexpr int kChunkBits = 5;
inline constexpr int kMaxLevels = 5;

using SummedApart = Types<float, BFloat16, Float16>;

/// Offsets are in words.
template <class Offset>
struct Fold {
  Combine combine;
  bool include_self;
  DType dtype;
  int64_t word_bytes;
  Alarm alarm;

  const void* source;
  void* target;
  Offset key_stride;
  /// Without payloads, entry i is word i of the source.
  Entries<Offset> entries;
  /// Null in the launches that fold the chunks of level `levels + 1`.
  const Run<Offset>* runs;
  /// How many levels of chunks are ready.
  int levels;
  std::array<void*, kMaxLevels> chunk_totals;

  /// Runs or chunks.
  Divisor<Offset> slots;
  Offset slice_words;
  /// The threads that share a slice.
  Divisor<Offset> words;
  /// Whether neighbouring threads take neighbouring slots, because those lie closer in memory than a slice's words.
  bool slots_are_inner;
  Offset threads;
  OffsetMap<Offset> in_source_slice;
  OffsetMap<Offset> in_target_slice;

  /// Where the words of a slice lie far apart, a thread that adds up several of them reads the run only once.
  int words_at_once() const {
    const bool is_common = sizeof(Offset) == 4 && combine == Combine::sum && SummedApart::has(dtype);
    return is_common && slots_are_inner && word_bytes == size_of(dtype) ? kBatchItems : 1;
  }

  struct Task {
    Offset slot;
    Offset word;
  };
  PRIMREF_DEVICE Task task_of(Offset item) const {
    const Divisor<Offset>& inner = slots_are_inner ? slots : words;
    const Offset outer = inner.divide(item);
    const Offset rest = item - outer * inner.value();
    return slots_are_inner ? Task{rest, outer} : Task{outer, rest};
  }
  PRIMREF_DEVICE Offset source_of(Offset entry) const {
    return entries.payloads != nullptr ? entries.payloads[entry] : entry;
  }

  void launch(auto run) const;
};

template <class Offset, class Word>
struct KeepLast {
  Fold<Offset> fold;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    if (thread.item<Offset>() >= fold.threads) return;
    const auto [slot, word] = fold.task_of(thread.item<Offset>());
    const Run<Offset> run = fold.runs[slot];
    if (run.begin == run.end || fold.alarm.is_raised()) return;
    static_cast<Word*>(fold.target)[run.key * fold.key_stride + fold.in_target_slice(word)] =
        static_cast<const Word*>(fold.source)[fold.source_of(run.end - 1) + fold.in_source_slice(word)];
  }
};

/// What a run has come to so far.
template <class T, int kWidth, bool kOnlySums>
struct Tally {
  using Total = Pack<Carried<T>, kWidth>;

  Combine combine;
  bool is_empty = true;
  Total total{};

  template <class Term>
  PRIMREF_DEVICE void take(const Pack<Term, kWidth>& term) {
    const auto apply = [&](auto operation) {
      for (int i = 0; i < kWidth; ++i) total.values[i] = operation(total.values[i], widened(term.values[i]));
    };
    if (is_empty) {
      apply([](auto, auto b) { return b; });
    } else if (kOnlySums || combine == Combine::sum || combine == Combine::mean) {
      apply([](auto a, auto b) { return plus(a, b); });
    } else if (combine == Combine::prod) {
      apply([](auto a, auto b) { return functors::mul(a, b); });
    } else if constexpr (!kHasParts<T>) {
      apply(
          [&](auto a, auto b) { return combine == Combine::amax ? functors::maximum(a, b) : functors::minimum(a, b); });
    }
    is_empty = false;
  }

  /// Takes `term_at(place_of(i))` for each i in [begin, end), loading several before it needs the first.
  template <class Offset, class PlaceOf, class TermAt>
  PRIMREF_DEVICE void take(Offset begin, Offset end, PlaceOf place_of, TermAt term_at) {
    using Term = decltype(term_at(begin));
    constexpr int kAtOnce = sizeof(Term) > kWidestWord ? 2 : 4;
    PRIMREF_KEEP_LOOP
    for (Offset at = begin; at < end; at += kAtOnce) {
      std::array<Offset, kAtOnce> places;
      std::array<Term, kAtOnce> loaded;
      for (int k = 0; k < kAtOnce; ++k) places[k] = place_of(std::min<Offset>(at + k, end - 1));
      for (int k = 0; k < kAtOnce; ++k) loaded[k] = term_at(places[k]);
      for (int k = 0; k < kAtOnce; ++k) {
        if (at + k < end) take(loaded[k]);
      }
    }
  }

  PRIMREF_DEVICE Pack<T, kWidth> result(int64_t count) const {
    Pack<T, kWidth> word;
    const bool averages = !kOnlySums && combine == Combine::mean;
    for (int i = 0; i < kWidth; ++i)
      word.values[i] = narrowed<T>(averages ? average(total.values[i], count) : total.values[i]);
    return word;
  }
  static PRIMREF_DEVICE Carried<T> average(Carried<T> sum, int64_t count) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(functors::div_floor<int64_t>(sum, count));
    } else if constexpr (kHasParts<T>) {
      return {sum.real / count, sum.imag / count};
    } else {
      return sum / count;
    }
  }
};

/// A thread's part of each slice: one word of `kWidth` elements, or as many elements that lie apart.
template <class Offset, class T, int kWidth, bool kApart>
class SlicePart {
 public:
  using Word = Pack<T, kWidth>;

  /// The last element stands in for those past the slice's end.
  PRIMREF_DEVICE SlicePart(Offset part, Offset slice_words, const OffsetMap<Offset>& in_slice) {
    for (int i = 0; i < kPlaces; ++i)
      offsets_[i] = kApart ? std::min<Offset>(part * kWidth + i, slice_words - 1) : part;
    offsets_ = in_slice(offsets_);
  }

  PRIMREF_DEVICE Word load(const void* data, Offset slice) const {
    if constexpr (kApart) {
      Word word;
      for (int i = 0; i < kPlaces; ++i) word.values[i] = static_cast<const T*>(data)[slice + offsets_[i]];
      return word;
    } else {
      return static_cast<const Word*>(data)[slice + offsets_[0]];
    }
  }

  PRIMREF_DEVICE void store(void* data, Offset slice, const Word& word) const {
    if constexpr (kApart) {
      for (int i = 0; i < kPlaces; ++i) static_cast<T*>(data)[slice + offsets_[i]] = word.values[i];
    } else {
      static_cast<Word*>(data)[slice + offsets_[0]] = word;
    }
  }

 private:
  static constexpr int kPlaces = kApart ? kWidth : 1;  // NOLINT(bugprone-branch-clone)
  std::array<Offset, kPlaces> offsets_;
};

template <class Offset, class T, int kWidth, bool kOnlySums = false, bool kApart = false>
struct FoldRuns {
  using Part = SlicePart<Offset, T, kWidth, kApart>;
  using Sum = Tally<T, kWidth, kOnlySums>;
  using Total = typename Sum::Total;

  Fold<Offset> fold;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    if (thread.item<Offset>() >= fold.threads) return;
    const auto [slot, word] = fold.task_of(thread.item<Offset>());
    const bool is_chunk = fold.runs == nullptr;
    const Run<Offset> run = is_chunk ? chunk(slot) : fold.runs[slot];
    if (run.begin == run.end) return;

    Sum tally{fold.combine};
    const Part target(word, fold.slice_words, fold.in_target_slice);
    if (!is_chunk && fold.include_self) tally.take(target.load(fold.target, run.key * fold.key_stride));
    take_run(tally, run, word);
    if (is_chunk) {
      static_cast<Total*>(fold.chunk_totals[fold.levels])[slot * fold.words.value() + word] = tally.total;
    } else if (!fold.alarm.is_raised()) {
      target.store(fold.target, run.key * fold.key_stride,
                   tally.result(run.end - run.begin + (fold.include_self ? 1 : 0)));
    }
  }

  /// The chunk's entries, or an empty run unless the chunk lies within one run.
  PRIMREF_DEVICE Run<Offset> chunk(Offset slot) const {
    const int bits = (fold.levels + 1) * kChunkBits;
    const Run<Offset> whole{0, slot << bits, (slot + 1) << bits};
    return fold.entries.keys[whole.begin] == fold.entries.keys[whole.end - 1] ? whole : Run<Offset>{};
  }

  PRIMREF_DEVICE void take_run(Sum& tally, Run<Offset> run, Offset word) const {
    const Part source(word, fold.slice_words, fold.in_source_slice);
    PRIMREF_KEEP_LOOP
    for (Offset at = run.begin; at < run.end;) {
      // Climb while a larger chunk starts here, and stop where the next larger one does.
      int level = 0;
      Offset stop = run.end;
      PRIMREF_KEEP_LOOP
      for (; level < fold.levels; ++level) {
        const Offset size = Offset{1} << (level + 1) * kChunkBits;
        const Offset start = (at + size - 1) & ~(size - 1);
        if (start + size > run.end) break;
        if (start > at) {
          stop = start;
          break;
        }
      }
      const int bits = level * kChunkBits;
      if (level == 0) {
        tally.take(
            at, stop, [&](Offset entry) { return fold.source_of(entry); },
            [&](Offset slice) { return source.load(fold.source, slice); });
      } else {
        const Total* totals = static_cast<const Total*>(fold.chunk_totals[level - 1]) + word;
        tally.take(
            at >> bits, stop >> bits, [&](Offset number) { return number * fold.words.value(); },
            [&](Offset place) { return totals[place]; });
      }
      at = stop >> bits << bits;
    }
  }
};

/// Whether there is a kernel that folds this dtype 16 bytes at a time.
inline bool folds_in_packs(DType dtype) { return is_floating(dtype) || dtype == DType::int32 || dtype == DType::int64; }

template <class Offset>
void Fold<Offset>::launch(auto run) const {
  const uint64_t blocks = blocks_for(threads);
  if (combine == Combine::last)
    return with_word(word_bytes, [&]<class Word>(Word) { run(KeepLast<Offset, Word>{*this}, blocks); });
  if constexpr (sizeof(Offset) == 4) {
    const auto apart = [&]<class T>(T) { run(FoldRuns<Offset, T, kBatchItems, true, true>{*this}, blocks); };
    if (words_at_once() > 1) return SummedApart::with(dtype, apart);
  }
  if (word_bytes == size_of(dtype))
    return with_arithmetic_type(dtype, [&]<class T>(T) { run(FoldRuns<Offset, T, 1>{*this}, blocks); });
  const auto in_packs = [&]<class T>(T) {
    constexpr int kWidth = kWidestWord / sizeof(T);
    // Sums are by far the most common, and alone they need fewer registers.
    if constexpr (sizeof(Offset) == 4) {
      if (combine == Combine::sum) return run(FoldRuns<Offset, T, kWidth, true>{*this}, blocks);
    }
    run(FoldRuns<Offset, T, kWidth>{*this}, blocks);
  };
  if (is_floating(dtype)) return FloatingTypes::with(dtype, in_packs);
  dtype == DType::int32 ? in_packs(int32_t{}) : in_packs(int64_t{});
}

}  // namespace primref::cuda
