// Brings the writes to one target together. Each write is an *entry*: a key that names its target, and a payload. After
// a stable sort by key, each target's entries form a *run*, in the order of the indices.
#pragma once

#include "lookup.h"

namespace primref::cuda {

template <class Offset>
struct Entries {
  Offset* keys;
  Offset* payloads;
};

template <class Offset>
struct MakeEntries {
  Offset count;
  Entries<Offset> entries;
  /// A payload is the offset of the entry's source. If this is set, it is the word found there, which spares the fold a
  /// scattered read.
  const Offset* source;
  OffsetMap<Offset> in_source;
  Lookup<Offset> key_of;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const Batch<Offset> items = thread.batch(count);
    Batch<Offset> payloads = in_source(items);
    if (source != nullptr) {
      for (Offset& payload : payloads) payload = source[payload];
    }
    const Batch<Offset> keys = key_of(items).offsets;
    for (int k = 0; k < kBatchItems; ++k) {
      if (thread.batch_item<Offset>(k) >= count) continue;
      entries.keys[items[k]] = keys[k];
      entries.payloads[items[k]] = payloads[k];
    }
  }
  void launch(auto run) const { run(*this, blocks_for_batches(count)); }
};

/// A run may be empty.
template <class Offset>
struct alignas(16) Run {
  Offset key;
  Offset begin;
  Offset end;
};

/// The first place in [low, high) where `is_before` is false.
template <class Offset, class Predicate>
PRIMREF_DEVICE Offset first_not(Offset low, Offset high, Predicate is_before) {
  while (low < high) {
    const Offset middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Lists the runs without counting them first: there is a slot for each possible key or for each entry, whichever are
/// fewer, and the spare slots hold empty runs.
template <class Offset>
struct FindRuns {
  const Offset* keys;
  Offset count;
  Run<Offset>* runs;
  Offset slots;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto slot = thread.item<Offset>();
    if (slot >= slots) return;
    if (slots < count) {
      runs[slot] = run_from(first_not<Offset>(0, count, [&](Offset at) { return keys[at] < slot; }), slot);
    } else {
      runs[slot] = slot == 0 || keys[slot - 1] != keys[slot] ? run_from(slot, keys[slot]) : Run<Offset>{};
    }
  }
  /// Most runs are short, so the search for the end starts near.
  PRIMREF_DEVICE Run<Offset> run_from(Offset begin, Offset key) const {
    const auto belongs = [&](Offset at) { return keys[at] == key; };
    Offset reach = 1;
    while (reach < count - begin && belongs(begin + reach)) reach *= 2;
    return {key, begin, first_not<Offset>(begin + reach / 2, begin + std::min<Offset>(reach, count - begin), belongs)};
  }
  void launch(auto run) const { run(*this, blocks_for(slots)); }
};

}  // namespace primref::cuda
