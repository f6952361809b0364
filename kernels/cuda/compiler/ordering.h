// From a graph to the expressions that a run has to compute, in the order in which it does.
//
// The checks and all that they need come first. Only later steps write to the caller's memory, and those look at the
// alarm, so a refused run writes nothing.
#pragma once

#include <primref/runtime/plan.h>

#include "expr_graph.h"

namespace primref::cuda::compiler {

struct Ordering {
  /// Each comes after its operands.
  std::vector<Expr*> exprs;
  /// How many of the leading expressions belong to the checks.
  size_t checking = 0;
};

Ordering ordered_exprs(const PlanRequest& request, ExprGraph& graph, Libraries& libraries);

}  // namespace primref::cuda::compiler
