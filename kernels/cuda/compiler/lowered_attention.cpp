#include "lowered_attention.h"

#include "reductions.h"

// Equal expressions are one object. So each step is recognised by building it again and comparing the addresses.

namespace primref::cuda::compiler {
namespace {

constexpr int64_t kRank = 4;

/// The two factors of the product that x is, with x's batch dims. The right one may have fewer heads, where the heads
/// of a group have become more rows of the left one.
std::optional<std::pair<Expr*, Expr*>> factors_of(ExprGraph& graph, Expr* x) {
  Expr* made = base_of(x);
  if (made->product_of.size() != 2 || made->count() != x->count() || graph.reshape(made, x->shape) != x)
    return std::nullopt;
  const int64_t matrices = made->rank() == 3 ? made->shape[0] : 1;
  const int64_t heads = matrices / x->shape[0];
  if (made->shape.back() != x->shape.back() || matrices % x->shape[0] != 0 || x->shape[1] % heads != 0)
    return std::nullopt;
  const int64_t depth = made->product_of[0]->shape.back();
  return std::pair(graph.reshape(made->product_of[0], {x->shape[0], x->shape[1], x->shape[2], depth}),
                   graph.reshape(made->product_of[1], {x->shape[0], heads, depth, x->shape[3]}));
}

Expr* stretched(ExprGraph& graph, Expr* x, const Ints& shape) { return graph.broadcast(x, shape, iota(kRank)); }

/// Whether the weights and their totals are those of a softmax that gives zeros for a row without keys.
bool is_softmax(ExprGraph& graph, Expr* scores, Expr* weights, Expr* totals) {
  Ints row = scores->shape;
  row.back() = 1;
  const auto number = [&](double value) { return graph.constant(value, scores->dtype, row); };
  Expr* largest = graph.reshape(reduce(graph, "maximum", scores, {kRank - 1}), row);
  Expr* is_blind = graph.map("eq", {largest, number(-HUGE_VAL)}, DType::boolean);
  Expr* shift = stretched(graph, graph.map("where", {is_blind, number(0), largest}), scores->shape);
  Expr* sums = graph.reshape(reduce(graph, "add", weights, {kRank - 1}), row);
  return weights == graph.map("exp", {graph.map("sub", {scores, shift})}) &&
         totals == stretched(graph, graph.map("where", {is_blind, number(1), sums}), totals->shape);
}

/// Takes a positive constant factor out of x.
void take_scale(Expr*& x, double& scale) {
  if (!x->is_map("mul") || !x->operands[1]->is(Expr::Kind::constant)) return;
  const auto factor = value_of(*x->operands[1]).as<double>();
  if (!(factor > 0 && factor < HUGE_VAL)) return;
  scale *= factor;
  x = x->operands[0];
}

}  // namespace

std::optional<Attention> attention_behind(ExprGraph& graph, Expr* quotient, DType dtype) {
  if (!quotient->is_map("div") || quotient->rank() != kRank || quotient->dtype != DType::float32) return std::nullopt;
  const auto weighted = factors_of(graph, quotient->operands[0]);
  if (!weighted || weighted->second->dtype != dtype) return std::nullopt;
  Expr* weights = weighted->first;
  if (is_half(dtype) && weights->is(Expr::Kind::convert)) weights = weights->operands[0];
  if (!weights->is_map("exp") || !weights->operands[0]->is_map("sub")) return std::nullopt;
  Expr* scores = weights->operands[0]->operands[0];
  if (!is_softmax(graph, scores, weights, quotient->operands[1])) return std::nullopt;

  Attention found{.value = weighted->second, .scale = 1};
  if (scores->is_map("where") && is_constant(*scores->operands[2], -HUGE_VAL) &&
      is_causal_mask(graph, scores->operands[0])) {
    found.is_causal = true;
    scores = scores->operands[1];
  } else if (scores->is_map("add")) {
    found.bias = scores->operands[1];
    scores = scores->operands[0];
  }
  take_scale(scores, found.scale);
  const auto compared = factors_of(graph, scores);
  if (!compared || compared->first->dtype != dtype || compared->second->shape[1] != found.value->shape[1])
    return std::nullopt;
  found.query = compared->first;
  if (!is_half(dtype)) take_scale(found.query, found.scale);
  found.key = graph.permute(compared->second, {0, 1, 3, 2});
  return found;
}

}  // namespace primref::cuda::compiler
