// Compilers treat floats as real numbers. They fuse `a * b + c` in one copy of an expression and not in another, turn
// `(x + 1e8) - 1e8` into `x`, and leave half precision unrounded. This finds the values for which that would give more
// than a rounding error.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref::hlo {

class Sensitivity {
 public:
  /// Of an explicit graph, without its regions.
  explicit Sensitivity(const Graph& graph);

  /// Whether its last bit can decide a comparison, an order or a rounding to an integer.
  bool is_decisive(const Tensor& tensor) const { return decisive_.contains(tensor.id()); }
  /// Whether a compiler must round the tensor as written, and must not fuse its producer with its consumers.
  bool must_pin(const Tensor& tensor) const { return pinned_.contains(tensor.id()); }
  /// Whether the tensor is a mean that only serves to normalize the mean's own operand.
  bool is_statistic(const Tensor& tensor) const { return statistics_.contains(tensor.id()); }

 private:
  class Finder;
  using Set = llvm::DenseSet<const void*>;

  Set decisive_;
  Set pinned_;
  Set statistics_;
};

}  // namespace primref::hlo
