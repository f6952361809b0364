// Finds attention in a graph that has been lowered, so that its scores need never be stored.
//
//     scores  = where(column <= row, (query * scale) @ key.T, -inf)
//     weights = exp(scores - shift(scores))
//     (weights @ value) / total(weights)                 becomes   attention(query, key, value, is_causal)
#pragma once

#include "layers.h"

namespace primref::cuda::compiler {

/// The attention whose rule computes `quotient` and then rounds it to `dtype`, if there is one.
std::optional<Attention> attention_behind(ExprGraph& graph, Expr* quotient, DType dtype);

}  // namespace primref::cuda::compiler
