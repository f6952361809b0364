// Products, convolutions and attention: calls of a library, with their operands put into layouts that it takes.
#pragma once

#include <primref/graph/graph.h>

#include "expr_graph.h"

namespace primref::cuda::compiler {

/// Of matrices or of batches of them. A product with a thin side becomes a reduction, which fuses.
Expr* product(ExprGraph& graph, Expr* left, Expr* right, DType dtype);
/// `x + addend` or `x` as another dtype, done by the product that makes x. Null if that cannot be.
Expr* product_plus(ExprGraph& graph, Expr* x, Expr* addend);
Expr* product_as(ExprGraph& graph, Expr* x, DType dtype);

/// `parts` are the input, the weight and perhaps a bias.
Expr* convolution(ExprGraph& graph, const Node& node, const std::vector<Expr*>& parts);
/// Recognizes a float32 convolution of half-precision operands, plus a bias, that is rounded back to their dtype.
/// Returns the equal half-precision convolution, or null if x is anything else.
Expr* convolution_as(ExprGraph& graph, Expr* x, DType dtype);

struct Attention {
  Expr* query;
  Expr* key;
  Expr* value;
  /// Added to the scores, to whose shape it has been broadcast. It is null if there is none, as with `is_causal`.
  Expr* bias;
  bool is_causal;
  double scale;
};

/// Whether a mask of the scores lets each query see the keys up to its own position, and no others.
bool is_causal_mask(ExprGraph& graph, Expr* mask);
/// Null if no library takes it.
Expr* fused_attention(ExprGraph& graph, Libraries& libraries, Attention attention);

}  // namespace primref::cuda::compiler
