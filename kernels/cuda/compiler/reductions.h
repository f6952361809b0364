// Reductions, cut into stages where one stage would leave most of a GPU idle.
#pragma once

#include "expr_graph.h"

namespace primref::cuda::compiler {

/// The 0-dim value that leaves any other unchanged under add, mul, maximum, minimum, bitwise_and or bitwise_or.
Expr* neutral_element(ExprGraph& graph, std::string_view functor, DType dtype);

/// Combines the elements along `dims` by one of those functors. The dims go.
Expr* reduce(ExprGraph& graph, std::string_view functor, Expr* x, const Ints& dims);

}  // namespace primref::cuda::compiler
