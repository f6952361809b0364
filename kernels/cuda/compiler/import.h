// Reads a static graph in the explicit form as expressions.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

#include "scatters.h"

namespace primref::cuda::compiler {

class Importer {
 public:
  Importer(ExprGraph& graph, Libraries& libraries) : scatters(graph), graph_(graph), libraries_(libraries) {}

  /// The graph's outputs, and then its mutations' values. Inputs that are no tensors are null. An `unsupported` error
  /// if a size or the way through a region depends on data.
  std::vector<Expr*> import(const Graph& source, llvm::ArrayRef<Expr*> inputs);
  /// The asserts that have been read, as one check for each shape.
  std::vector<Expr*> checks();

  SortedScatters scatters;
  /// The inputs that the graph writes, and their updated values. A small write to such a tensor should not copy the
  /// whole tensor.
  llvm::DenseSet<const Expr*> state;

 private:
  class Reader;

  ExprGraph& graph_;
  Libraries& libraries_;
  std::vector<Expr*> conditions_;
};

}  // namespace primref::cuda::compiler
