#include "layers.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "../libraries/layouts.h"
#include "reductions.h"

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;

/// The half-precision value of which x is a float32 copy, or null.
Expr* before_widening(ExprGraph& graph, Expr* x) {
  Expr* base = base_of(x);
  const bool widens = base->is(Kind::convert) && base->dtype == DType::float32 && is_half(base->operands[0]->dtype);
  return widens ? graph.with_base(x, base->operands[0]) : nullptr;
}

bool is_matrix_layout(const Window& window) {
  const size_t last = window.shape.size() - 1;
  const auto lies_along = [&](size_t inner, size_t outer) {
    return window.strides[inner] == 1 && window.strides[outer] >= window.shape[inner];
  };
  return lies_along(last, last - 1) || lies_along(last - 1, last);
}

template <class Problem>
auto preparing(Problem problem) {
  return [problem](Libraries& libraries, int64_t alignment) mutable {
    problem.alignment = alignment;
    return libraries.prepare(problem);
  };
}

Expr* product_by_library(ExprGraph& graph, std::vector<Expr*> parts, DType dtype) {
  std::vector<Placed> operands;
  for (Expr* part : parts) {
    const Ints strides = strides_without_gaps(part->shape);
    operands.push_back(part->rank() == 1 ? graph.place(part, strides) : graph.place(part, strides, is_matrix_layout));
  }
  Ints shape = parts[0]->shape;
  shape.back() = parts[1]->shape.back();
  const Window result = graph.new_window(dtype, shape, strides_without_gaps(shape));
  const ProductProblem problem{result.on(), operands[0].window.on(), operands[1].window.on(),
                               parts.size() > 2 ? operands[2].window.on() : Tensor()};
  const auto compute = [wide = accumulator(dtype)](Builder& b, const Tensors& given) {
    const Op& op = given[0].rank() == 2 ? aten().mm : aten().bmm;
    const Tensor sums = b.call(op, {cast(b, given[0], wide), cast(b, given[1], wide)}).front().tensor();
    return Tensors{given.size() > 2 ? add(b, sums, given[2]) : sums};
  };
  Expr* made = graph.call({"product", {result}, {}, preparing(problem), compute}, operands).front();
  made->product_of = std::move(parts);
  return made;
}

Expr* product_by_reduction(ExprGraph& graph, Expr* left, Expr* right, DType dtype) {
  const int64_t rank = left->rank();
  Ints terms = left->shape;
  terms.insert(terms.end() - 1, right->shape.back());
  const auto spread = [&](Expr* factor, int64_t first, int64_t second) {
    Ints places = iota(rank - 2);
    places.append({first, second});
    return graph.convert(graph.broadcast(factor, terms, places), accumulator(dtype));
  };
  Expr* each = graph.map("mul", {spread(left, rank - 2, rank), spread(right, rank, rank - 1)});
  return graph.convert(reduce(graph, "add", each, {rank}), dtype);
}

/// Whether a library's tiles would be mostly empty.
bool is_thin(const Expr& left, const Expr& right) {
  const int64_t rank = left.rank();
  const int64_t rows = left.shape[rank - 2];
  const int64_t columns = right.shape.back();
  const bool has_dense_terms = left.natural_strides.back() == 1 && right.natural_strides[rank - 2] == 1;
  return rows == 1 || columns == 1 || left.shape.back() <= 4 || (rows * columns <= 256 && has_dense_terms);
}

/// The product of which x is a view, if nothing else reads it.
Expr* private_product(Expr* x) {
  Expr* base = base_of(x);
  return !base->product_of.empty() && !base->is_shared ? base : nullptr;
}

/// The heads that x repeats for each query head of a group, or x itself.
Expr* distinct_heads(ExprGraph& graph, Expr* x) {
  Expr* grouped = x->is(Kind::reshape) ? x->operands[0] : nullptr;
  if (grouped == nullptr || grouped->rank() != 5) return x;
  const Ints distinct{x->shape[0], grouped->shape[1], x->shape[2], x->shape[3]};
  Ints without_group = grouped->shape;
  without_group.erase(without_group.begin() + 2);
  return without_group == distinct && grouped->repeats_along(2) ? graph.reshape(graph.slice(grouped, 2, 0, 1), distinct)
                                                                : x;
}

/// Rewrites the attention with fewer or smaller operands: repeated heads are dropped, and a causal mask becomes
/// `is_causal`.
void simplify(ExprGraph& graph, Attention& attention) {
  auto& [query, key, value, bias, is_causal, scale] = attention;
  if (distinct_heads(graph, key)->shape[1] == distinct_heads(graph, value)->shape[1]) {
    key = distinct_heads(graph, key);
    value = distinct_heads(graph, value);
  }
  if (bias == nullptr) return;
  const Expr& choice = *base_of(bias);
  is_causal =
      (choice.is_map("where") && is_constant(*choice.operands[1], 0) && is_constant(*choice.operands[2], -HUGE_VAL) &&
       is_causal_mask(graph, graph.with_base(bias, choice.operands[0])));
  Expr* narrow = before_widening(graph, bias);
  if (is_causal || is_constant(*bias, 0)) {
    bias = nullptr;
  } else if (narrow != nullptr && narrow->dtype == query->dtype) {
    bias = narrow;
  }
}

}  // namespace

bool is_causal_mask(ExprGraph& graph, Expr* mask) {
  const Expr& comparison = *base_of(mask);
  const auto counts_along = [&](size_t operand, int64_t dim) {
    Expr* positions = graph.iota(mask->shape[dim], comparison.operands[operand]->dtype);
    return graph.with_base(mask, comparison.operands[operand]) == graph.broadcast(positions, mask->shape, {dim});
  };
  if (comparison.is_map("ge")) return counts_along(0, 2) && counts_along(1, 3);
  return comparison.is_map("le") && counts_along(0, 3) && counts_along(1, 2);
}

Expr* product(ExprGraph& graph, Expr* left, Expr* right, DType dtype) {
  if (is_thin(*left, *right)) return product_by_reduction(graph, left, right, dtype);
  return product_by_library(graph, {left, right}, dtype);
}

Expr* product_plus(ExprGraph& graph, Expr* x, Expr* addend) {
  Expr* made = private_product(x);
  if (made == nullptr || made->product_of.size() > 2 || is_half(made->dtype) || !is_floating(made->dtype))
    return nullptr;
  const std::optional<Window> window = window_of(*x, *made, *made->home);
  if (!window || x->count() != made->count() || x->shape.back() != made->shape.back() ||
      !same_strides(x->shape, window->strides, strides_without_gaps(x->shape)))
    return nullptr;
  for (int64_t dim = 0; dim < x->rank() - 1; ++dim) addend = graph.without_repeats(addend, dim);
  if (addend->count() != x->shape.back()) return nullptr;
  Expr* bias = graph.reshape(addend, {addend->count()});
  return graph.with_base(x, product_by_library(graph, {made->product_of[0], made->product_of[1], bias}, made->dtype));
}

Expr* product_as(ExprGraph& graph, Expr* x, DType dtype) {
  Expr* made = private_product(x);
  if (made == nullptr || !is_half(dtype) || made->product_of[0]->dtype != dtype) return nullptr;
  std::vector<Expr*> parts = made->product_of;
  if (parts.size() > 2) parts[2] = before_widening(graph, parts[2]);
  if (parts.back() == nullptr || parts.back()->dtype != dtype) return nullptr;
  return graph.with_base(x, product_by_library(graph, std::move(parts), dtype));
}

Expr* convolution(ExprGraph& graph, const Node& node, const std::vector<Expr*>& parts) {
  const Expr& input = *parts[0];
  const std::array narrow{before_widening(graph, parts[0]), before_widening(graph, parts[1])};
  const bool is_widened = narrow[0] != nullptr && narrow[1] != nullptr && narrow[0]->dtype == narrow[1]->dtype;
  // Tensor cores want the channels last.
  const bool has_channels_last =
      is_widened || is_half(input.dtype) || (input.shape[1] > 1 && input.natural_strides[1] == 1);
  const auto layout = [&](const Ints& shape) {
    return has_channels_last && shape.size() > 1 ? concrete(channels_last_strides(to_shape(shape)))
                                                 : strides_without_gaps(shape);
  };
  const Ints shape = concrete(node.results[0].tensor().shape());
  const Window result = graph.new_window(input.dtype, shape, layout(shape));
  std::vector<Placed> operands;
  for (Expr* part : parts) operands.push_back(graph.place(part, layout(part->shape)));
  const auto named = [&](std::string_view name) -> const Value& {
    return node.args[*node.op->signature.position_of(name)];
  };
  const ConvolutionProblem problem{.result = result.on(),
                                   .input = operands[0].window.on(),
                                   .weight = operands[1].window.on(),
                                   .bias = parts.size() > 2 ? operands[2].window.on() : Tensor(),
                                   .stride = unpack<Ints>(named("stride")),
                                   .padding = unpack<Ints>(named("padding")),
                                   .dilation = unpack<Ints>(named("dilation")),
                                   .transposed = unpack<bool>(named("transposed")),
                                   .groups = unpack<int64_t>(named("groups")),
                                   .is_widened = is_widened};
  const auto compute = [op = node.op, args = node.args](Builder& b, const Tensors& given) {
    Args filled = args;
    llvm::copy(given, filled.begin());
    return Tensors{b.call(*op, std::move(filled)).front().tensor()};
  };
  Expr* made = graph.call({"convolution", {result}, {}, preparing(problem), compute}, operands).front();
  if (is_widened) made->widened_convolution = {&node, narrow[0], narrow[1]};
  return made;
}

Expr* convolution_as(ExprGraph& graph, Expr* x, DType dtype) {
  if (!x->is_map("add") || x->is_shared || x->operands[0]->is_shared) return nullptr;
  const auto& [node, input, weight] = x->operands[0]->widened_convolution;
  Expr* bias = node != nullptr ? before_widening(graph, x->operands[1]) : nullptr;
  if (bias == nullptr || bias->dtype != dtype || input->dtype != dtype) return nullptr;
  for (int64_t dim = 0; dim < x->rank(); ++dim) bias = dim == 1 ? bias : graph.without_repeats(bias, dim);
  if (bias->count() != x->shape[1]) return nullptr;
  return convolution(graph, *node, {input, weight, graph.reshape(bias, {bias->count()})});
}

Expr* fused_attention(ExprGraph& graph, Libraries& libraries, Attention attention) {
  simplify(graph, attention);
  auto& [query, key, value, bias, is_causal, scale] = attention;
  // For one query and few keys, the products become reductions and are as quick.
  constexpr int64_t kFewKeys = 512;
  if (query->shape[2] == 1 && key->shape[2] <= kFewKeys) return nullptr;

  const auto has_dense_rows = [](const Window& window) {
    const auto is_aligned = [&](int64_t stride) { return stride * size_of(window.dtype) % kWidestAccess == 0; };
    return window.strides.back() == 1 && window.strides[2] > 0 && is_aligned(window.offset) &&
           llvm::all_of(llvm::ArrayRef<int64_t>(window.strides).drop_back(), is_aligned) &&
           (window.buffer == nullptr || window.buffer->alignment == kWidestAccess);
  };
  std::vector<Placed> operands;
  for (Expr* x : {query, key, value})
    operands.push_back(graph.place(x, strides_without_gaps(x->shape), has_dense_rows));
  if (bias != nullptr) {
    bias = graph.without_repeats(graph.without_repeats(bias, 0), 1);
    operands.push_back(graph.place(bias, strides_without_gaps(bias->shape)));
  }
  Ints shape = query->shape;
  shape.back() = value->shape.back();
  // With the heads inside the positions, joining the heads afterwards copies nothing.
  const Window result = graph.new_window(query->dtype, shape, concrete(dense_strides(to_shape(shape), {0, 2, 1, 3})));
  AttentionProblem problem{result.on(),
                           operands[0].window.on(),
                           operands[1].window.on(),
                           operands[2].window.on(),
                           bias != nullptr ? operands[3].window.on() : Tensor(),
                           is_causal,
                           scale};
  for (const Placed& operand : operands) problem.alignment = std::min(problem.alignment, operand.window.alignment());
  std::shared_ptr<const LibraryCall> prepared = libraries.prepare(problem);
  if (prepared == nullptr) return nullptr;
  return graph.call({"attention", {result}, {}, [prepared](Libraries&, int64_t) { return prepared; }}, operands)
      .front();
}

}  // namespace primref::cuda::compiler
