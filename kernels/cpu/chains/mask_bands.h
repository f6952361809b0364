// The heads of an attention share one mask, and a causal mask varies only in a narrow *band* of each block's columns.
// So the band is kept from the first period, and in the others the condition is not computed at all.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <mutex>

#include "masked_columns.h"

namespace primref::cpu {

/// Any thread may use it.
class MaskBands {
 public:
  struct Band {
    /// Nothing is masked before this column.
    int64_t first = 0;
    /// How many columns the block can do without.
    int64_t dropped = 0;
    /// The condition between those two. Absent if the band is not known.
    Tensor flags;
  };

  /// Whether every period has the same condition, and only the `where` reads it.
  static bool suit(const Chain& chain, const MaskedColumns& masked);

  /// For the block that starts at this row of a period.
  Band find(int64_t row) const;
  /// Does nothing if the band is wide.
  void keep(int64_t row, const Tensor& flags, int64_t dropped, bool masks_if);

 private:
  mutable std::mutex mutex_;
  llvm::DenseMap<int64_t, Band> bands_;
};

}  // namespace primref::cpu
