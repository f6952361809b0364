#pragma once

#include <llvm/Support/MathExtras.h>

#include "machine.h"

namespace primref::cuda {

/// The two lists of entries between which a sort moves them, in one allocation.
template <class Offset>
class EntryBuffers {
 public:
  EntryBuffers(Machine& machine, int64_t count)
      : machine_(machine),
        count_(count),
        pitch_(llvm::alignTo(count, kLineBytes / sizeof(Offset))),
        memory_(machine, 4 * pitch_) {}

  Entries<Offset> first() const { return list(0); }
  /// Sorts one of the lists by the low bits of its keys. Either may hold the result.
  Entries<Offset> sort(Entries<Offset> entries, int64_t bits) const {
    if (count_ < 2 || bits == 0) return entries;
    return machine_.sort(entries, list(entries.keys == first().keys ? 1 : 0), count_, static_cast<int>(bits));
  }

 private:
  static constexpr size_t kLineBytes = 128;

  Entries<Offset> list(int64_t number) const {
    return {memory_.data() + 2 * number * pitch_, memory_.data() + (2 * number + 1) * pitch_};
  }

  Machine& machine_;
  int64_t count_;
  int64_t pitch_;
  Scratch<Offset> memory_;
};

}  // namespace primref::cuda
