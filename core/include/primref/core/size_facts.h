#pragma once

#include <primref/core/size.h>

namespace primref {

/// Conditions on sizes that are known to hold, such as those that a graph has asserted, and what follows from them.
class SizeFacts {
 public:
  SizeFacts() = default;

  /// Adds all that `outer` knows, now or later. It must outlive this.
  void build_on(const SizeFacts& outer) { outer_ = &outer; }
  void assume(const Condition& holds);
  /// False if the condition may fail, and also if no short proof is found.
  bool imply(const Condition& holds) const { return surely(holds) || (possibly(holds) && prove(holds.indicator())); }
  /// The least upper bound that the symbol or the facts state, as a number or in other symbols. Nothing if none does.
  std::optional<Size> upper_bound(const Size& symbol) const;

 private:
  friend class Prover;
  struct Tables;
  struct Deleter {
    void operator()(Tables* tables) const;
  };

  bool prove(const Size& indicator) const;

  const SizeFacts* outer_ = nullptr;
  std::unique_ptr<Tables, Deleter> tables_;
};

}  // namespace primref
