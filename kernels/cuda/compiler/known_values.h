// Computes small integer values that depend on no input, to see whether a simpler expression gives the same. A model's
// mask is often built from such values, and is plain causal or all true once they are known.
#pragma once

#include <primref/graph/graph.h>

#include "expr_graph.h"

namespace primref::cuda::compiler {

class KnownValues {
 public:
  /// Takes note of a node, after those of its operands. It computes nothing.
  void add(const Node& node);
  /// A constant, or 0, 1, 2 and so on in row-major order, that equals the value. Null if there is none, or the value is
  /// not known.
  Expr* simplest_form(ExprGraph& graph, const Tensor& value);

 private:
  Tensor computed(const Tensor& value);

  struct Recipe {
    const Node* node = nullptr;
    /// The length of the longest chain of nodes that leads to the value.
    int depth = 0;
    Tensor computed;
  };
  llvm::DenseMap<const void*, Recipe> recipes_;
};

}  // namespace primref::cuda::compiler
