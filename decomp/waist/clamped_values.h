// Follows the numbers that half precision cannot hold, and that narrowing therefore clamps to its range. A mask's fill
// value and an epsilon do their job all the same, but most other uses would give a wrong result:
//
//   fits           softmax(add(scores, where(mask, 0, -1e9)));   div(x, add(norm, 1e-12))
//   does not fit   log(add(x, 1e5));   pow(500000, x);   mul(x, 1e-12)
#pragma once

#include <primref/graph/graph.h>

namespace primref {

class ClampedValues {
 public:
  explicit ClampedValues(DType half) : half_(half) {}

  /// A finite number stays finite, as a mask's fill value must, and a nonzero number stays nonzero, as an epsilon must.
  double clamped(double number) const;

  /// Whether the node still does its job with clamped operands. If so, this notes what its result inherits.
  /// `only_picks` says that each element of the result is an element of an operand.
  bool admit(const Node& node, bool only_picks);
  /// Whether some elements may stand for numbers beyond the range.
  bool has_large(const Tensor& value) const { return marks_.lookup(value.id()).has_large(); }

 private:
  struct Mark {
    /// The number that the dtype's largest value stands for, or 0. Likewise for its lowest value.
    double high = 0;
    double low = 0;
    /// A term has been subtracted from the clamped elements, so only `exp` can take them.
    bool is_shifted = false;
    /// It is a constant below the normal range.
    bool is_small = false;

    bool has_large() const { return high != 0 || low != 0; }
    /// Returns false if two different numbers have been clamped to the same value.
    bool merge(const Mark& other);
  };

  llvm::SmallVector<Mark, 3> marks_of_operands(const Node& node) const;

  DType half_;
  llvm::DenseMap<const void*, Mark> marks_;
};

}  // namespace primref
