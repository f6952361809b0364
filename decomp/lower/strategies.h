// Picks what the lowering does with one call.
#pragma once

#include "target/fit.h"

namespace primref {

struct Strategy {
  enum class Action : uint8_t {
    keep,
    adapt_indices,  ///< Convert and wrap the indices, and keep the op.
    expand,         ///< Replace the call by what `rule` emits.
  };

  Action action;
  /// Empty for the op's own rule.
  Stage rule;
  /// Once the call's own range checks have passed, every index that the rule uses lies in [0, size).
  bool keeps_indices_in_range = false;
};

/// A call that no strategy helps is kept.
Strategy choose_strategy(const Target& target, const Call& call, bool in_range, const ValueFacts& facts,
                         bool must_expand);

}  // namespace primref
