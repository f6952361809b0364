#pragma once

#include "elementwise/formula.h"

namespace primref {

/// A loss's `reduction` argument.
enum class LossReduction : uint8_t { none, mean, sum };

inline LossReduction loss_reduction(int64_t code) {
  if (code < 0 || code > 2) fail("reduction is {}, but must be 0 (none), 1 (mean) or 2 (sum)", code);
  return static_cast<LossReduction>(code);
}

inline Term reduced(const Term& losses, int64_t code) {
  const LossReduction reduction = loss_reduction(code);
  return reduction == LossReduction::none ? losses : losses(reduction == LossReduction::mean ? "mean" : "sum");
}

}  // namespace primref
