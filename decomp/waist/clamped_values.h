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
  /// `constant` is filled with a number that is too large for the dtype, or else too small for its normal range.
  void add_large(const Tensor& constant, bool is_negative) { marks_[constant.id()] = {!is_negative, is_negative}; }
  void add_small(const Tensor& constant) { marks_[constant.id()] = {.is_small = true}; }

  /// Whether the node still does its job with clamped operands. If so, this notes what its result inherits.
  /// `only_picks` says that each element of the result is an element of an operand.
  bool admit(const Node& node, bool only_picks);
  /// Whether some elements may be sums with a clamped term, which are neither right nor merely a fill value.
  bool is_shifted(const Tensor& value) const { return marks_.lookup(value.id()).is_shifted; }

 private:
  struct Mark {
    /// Some elements may stand for much larger, or much lower, numbers.
    bool has_high = false;
    bool has_low = false;
    bool is_shifted = false;
    bool is_small = false;
  };

  llvm::DenseMap<const void*, Mark> marks_;
};

}  // namespace primref
