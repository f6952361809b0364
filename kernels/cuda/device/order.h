// The kernels around a sort of a tensor's lines. Elements are numbered line by line, and each becomes an entry whose
// payload is its number.
#pragma once

#include "numbers.h"
#include "runs.h"

namespace primref::cuda {

/// Gives each element a key whose order as an unsigned integer is the one that is asked for.
template <class Offset>
struct MakeKeys {
  Offset count;
  Entries<Offset> entries;
  const void* source;
  DType dtype;
  bool descending;
  /// In elements.
  OffsetMap<Offset> in_source;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<Offset>();
    if (item >= count) return;
    const Offset offset = in_source(item);
    const auto write = [&]<class T>(T) {
      const uint64_t key = key_of(functors::convert<T>(static_cast<const Stored<T>*>(source)[offset]));
      entries.keys[item] = static_cast<Offset>(descending ? key ^ (UINT64_MAX >> (64 - 8 * sizeof(T))) : key);
    };
    ExactTypes::with(dtype, write);
    FloatingTypes::with(dtype, write);
    entries.payloads[item] = item;
  }

  /// The two zeros are equal, and so are all NaNs, which are the largest.
  template <class T>
  static PRIMREF_DEVICE uint64_t key_of(T value) {
    constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(T) - 1);
    constexpr uint64_t kAll = kSign | (kSign - 1);
    if constexpr (std::is_integral_v<T>) {
      return (static_cast<uint64_t>(value) + (std::is_signed_v<T> ? kSign : 0)) & kAll;
    } else {
      using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
      const uint64_t bits = std::bit_cast<Bits>(value);
      return is_nan(widened(value)) ? kAll : bits > kSign ? bits ^ kAll : bits | kSign;
    }
  }

  void launch(auto run) const { run(*this, blocks_for(count)); }
};

/// Keys each entry by its line, so that a second stable sort brings the lines apart again.
template <class Offset>
struct KeyByLine {
  Offset count;
  Divisor<Offset> length;
  Entries<Offset> entries;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<Offset>();
    if (item < count) entries.keys[item] = length.divide(entries.payloads[item]);
  }
  void launch(auto run) const { run(*this, blocks_for(count)); }
};

/// Sorts short lines: an entry's place is the count of those in its line that come before it.
template <class Offset>
struct RankInLines {
  Offset count;
  Divisor<Offset> length;
  const Offset* keys;
  Offset* order;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<Offset>();
    if (item >= count) return;
    const Offset first = length.divide(item) * length.value();
    const Offset key = keys[item];
    Offset place = first;
    for (Offset other = first; other < first + length.value(); ++other)
      place += keys[other] < key || (keys[other] == key && other < item) ? 1 : 0;
    order[place] = item;
  }
  void launch(auto run) const { run(*this, blocks_for(count)); }
};

/// Writes the results. Offsets are in elements, and both results have one layout.
template <class Offset>
struct WriteInOrder {
  Offset count;
  Divisor<Offset> length;
  const Offset* order;
  int64_t element_bytes;
  const void* source;
  void* values;
  int64_t* positions;
  OffsetMap<Offset> in_source;
  OffsetMap<Offset> in_results;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<Offset>();
    if (item >= count) return;
    const Offset number = order[item];
    const Offset from = in_source(number);
    const Offset to = in_results(item);
    positions[to] = static_cast<int64_t>(number - length.divide(number) * length.value());
    const auto move = [&]<class Word>(Word) {
      if (element_bytes == sizeof(Word)) static_cast<Word*>(values)[to] = static_cast<const Word*>(source)[from];
    };
    move(uint8_t{});
    move(uint16_t{});
    move(uint32_t{});
    move(uint64_t{});
  }
  void launch(auto run) const { run(*this, blocks_for(count)); }
};

}  // namespace primref::cuda
