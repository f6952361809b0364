// Proves inequalities between sizes.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <primref/core/size_facts.h>

#include "polynomial.h"

namespace primref {

struct SizeFacts::Tables {
  /// `scale * atom + rest >= 0`. The inequalities that come from one condition share its fingerprint.
  struct Relation {
    int64_t scale;
    Polynomial rest;
    Fingerprint source;
  };
  struct Residue {
    int64_t modulus;
    int64_t remainder;
  };

  llvm::DenseSet<Fingerprint> conditions;
  /// By atom.
  llvm::DenseMap<Fingerprint, Interval> ranges;
  llvm::DenseMap<Fingerprint, std::vector<Relation>> relations;
  /// By the terms of a polynomial: their least value, and what they leave when divided.
  llvm::DenseMap<Fingerprint, int64_t> minima;
  llvm::DenseMap<Fingerprint, Residue> residues;
};

/// Removes one atom after another, each by a bound that its own form or a fact gives. It has a fixed number of steps
/// for each question, so its time does not depend on the depth of the sizes.
class Prover {
 public:
  explicit Prover(const SizeFacts* facts = nullptr);

  bool is_nonnegative(const Polynomial& size);
  bool holds(const Size& indicator, int levels = 6);
  Interval range_of(const Size& atom) const;

 private:
  using Tables = SizeFacts::Tables;
  struct Goal;

  Interval range_of(const Polynomial& size) const;
  bool search(Polynomial size);
  bool by_form(const Goal& goal);
  bool by_facts(const Goal& goal);
  bool by_bound(const Goal& goal, const Polynomial& bound, int64_t scale = 1);
  Interval remainder_range(const Polynomial& dividend, int64_t divisor) const;

  llvm::SmallVector<const Tables*, 2> tables_;
  /// The facts on the way to the current goal. Using one twice would go in a circle.
  llvm::SmallVector<Fingerprint, 4> used_;
  int steps_left_ = 0;
};

/// Whether `a >= b + margin` for all values of the symbols.
bool is_at_least(const Size& a, const Size& b, int64_t margin = 0);

}  // namespace primref
