// Attention. The scores and the sums of half precision are in float32.
#include <primref/refs/attention_rule.h>

#include <cmath>

#include "elementwise/formula.h"
#include "families.h"
#include "linalg/products.h"
#include "positions.h"

namespace primref {
namespace {

constexpr double kMasked = -kInfinity;

Tensor safe_softmax_meta(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  wrap_dim(dim, self);
  require_arithmetic(self.dtype(), Category::boolean, Category::floating);
  Tensor weights = Tensor::fresh(dtype.value_or(self.dtype()), self.shape());
  if (!same(self.numel(), 0)) require_arithmetic(weights.dtype(), Category::floating, Category::floating);
  return weights;
}

Tensor safe_softmax(Builder& b, const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  Tensor weights = b("softmax.int", {self, dim, dtype});
  if (same(self.numel(), 0) || !is_floating(self.dtype())) return weights;
  // The largest of a row that may be empty would take a copy of all the scores.
  if (!b.asserted.imply(self.size(wrap_dim(dim, self)) > 0))
    return where(b, b("any.dim", {ne(b, self, kMasked), dim, true}), weights, 0);
  return where(b, eq(b, amax(b, self, {dim}, true), kMasked), 0, weights);
}

struct Attention {
  explicit Attention(const Call& call)
      : query(unpack<Tensor>(call.named("query"))),
        key(unpack<Tensor>(call.named("key"))),
        value(unpack<Tensor>(call.named("value"))),
        mask(unpack<Tensor>(call.named("attn_mask"))),
        dropout_p(unpack<double>(call.named("dropout_p"))),
        is_causal(unpack<bool>(call.named("is_causal"))),
        scale(unpack<std::optional<double>>(call.named("scale"))),
        has_groups(argument_or(call, "enable_gqa", true)) {}

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  double dropout_p;
  bool is_causal;
  std::optional<double> scale;
  bool has_groups;
  AttentionStyle style;
};

Size length(const Tensor& x) { return x.size(x.rank() - 2); }
Size width(const Tensor& x) { return x.size(x.rank() - 1); }
Size heads(const Tensor& x) { return x.size(x.rank() - 3); }

void check_arguments(const Attention& a) {
  require_same_dtype(a.query, "key", a.key);
  require_same_dtype(a.query, "value", a.value);
  const int64_t least = a.has_groups ? 3 : 2;
  if (std::min({a.query.rank(), a.key.rank(), a.value.rank()}) < least) {
    fail("query {}, key {} and value {} must each have at least {} dims", a.query, a.key, a.value, least);
  }
  // With nothing to attend to or from, PyTorch returns zeros before it looks at the dtype.
  const bool is_idle = same(a.value.numel(), 0) || same(product(Sizes(a.query.shape()).drop_back()), 0);
  require_arithmetic(a.query.dtype(), is_idle ? Category::boolean : Category::floating,
                     is_idle ? Category::complex : Category::floating);
  if (!(a.dropout_p >= 0 && a.dropout_p <= 1)) fail("dropout_p is {}, but must lie in [0, 1]", a.dropout_p);
  if (!a.mask) return;
  if (a.is_causal) fail("attn_mask and is_causal exclude each other");
  if (!DTypeSet{DType::boolean, DType::float32, a.query.dtype()}.contains(a.mask.dtype())) {
    fail("attn_mask {} must be bool, float32 or of the dtype of query {}", a.mask, a.query);
  }
}

/// The dims before the last two, once each group of heads has been repeated.
Shape batch_of(Checker& m, const Attention& a, const Tensor& operand) {
  Shape batch = to_shape(Sizes(operand.shape()).drop_back(2));
  if (!a.has_groups) return batch;
  m.require(mod(heads(a.query), max(heads(operand), 1)) == 0 && (heads(operand) > 0 || heads(a.query) == 0),
            "the heads of {} do not divide those of query {}", operand, a.query);
  batch.back() = heads(a.query);
  return batch;
}

/// Whether PyTorch would use its fused kernel, whose result is laid out as the query is.
bool is_fused(const Attention& a) {
  const auto agree = [](const Size& x, const Size& y) { return x.typical() == y.typical(); };
  const int64_t rank = a.query.rank();
  const auto suits = [&](const Tensor& x) {
    return x.rank() == rank && (rank == 3 || agree(x.size(0), a.query.size(0))) && agree(width(x), width(a.query)) &&
           same(x.stride(rank - 1), 1);
  };
  if ((rank != 3 && rank != 4) || a.dropout_p > 0 || !suits(a.query) || !suits(a.key) || !suits(a.value)) return false;
  const bool heads_suit = a.has_groups || agree(heads(a.key), heads(a.query)) || same(heads(a.key), 1);
  const bool mask_suits = !a.mask || rank == 3 || a.mask.rank() == 2 || a.mask.rank() == 4;
  return heads_suit && agree(heads(a.key), heads(a.value)) && mask_suits && !same(length(a.key), 0);
}

Tensor attention_meta(Call& call, Checker& m) {
  const Attention a(call);
  check_arguments(a);
  m.require(width(a.query) == width(a.key), "query {} and key {} differ in their last dim", a.query, a.key);
  m.require(length(a.key) == length(a.value), "key {} and value {} differ in length", a.key, a.value);
  Shape scores = broadcast(m, batch_of(m, a, a.query), batch_of(m, a, a.key));
  Shape shape = broadcast(m, scores, batch_of(m, a, a.value));
  scores.append({length(a.query), length(a.key)});
  shape.append({length(a.query), width(a.value)});
  const bool fuses = is_fused(a);
  if (a.mask) {
    // PyTorch gives three-dim operands a batch dim of 1, which the mask may have too.
    if (a.query.rank() == 3 && scores.size() == 3 && a.value.rank() == 3) scores.insert(scores.begin(), 1);
    m.require(broadcasts_to(a.mask.shape(), scores), "attn_mask {} does not broadcast to the scores {}", a.mask,
              scores);
  }
  const bool is_like_query = fuses && same(shape, a.query.shape());
  // Only a call without work takes bools, and PyTorch adds sums of them to its zeros.
  const DType dtype = a.query.dtype() == DType::boolean ? DType::int64 : a.query.dtype();
  return Tensor::fresh(dtype, shape, is_like_query ? strides_like(a.query) : contiguous_strides(shape));
}

/// Repeats each head for the query heads of its group.
Tensor with_heads(Builder& b, const Tensor& x, const Size& count) {
  if (same(heads(x), count) || same(heads(x), 1)) return x;
  const int64_t dim = x.rank() - 3;
  const Shape repeated = with_new_dim(x.shape(), dim + 1, floor_div(count, heads(x)));
  return reshape(b, expand(b, unsqueeze(b, x, dim + 1), repeated), with_size(x.shape(), dim, count));
}

Tensor scaled(Builder& b, const Attention& a, const Tensor& x) {
  if (a.scale) return mul(b, x, *a.scale);
  if (width(a.query).is_concrete()) return mul(b, x, 1 / std::sqrt(std::max(width(a.query).typical(), 1.0)));
  return mul(b, x, b("rsqrt", {scalar_tensor(b, width(a.query), x.dtype())}));
}

Tensor masked(Builder& b, const Attention& a, Tensor scores) {
  if (a.is_causal) {
    const DType dtype = position_dtype(b, max(length(scores), width(scores)));
    const Tensor rows = unsqueeze(b, arange(b, length(scores), dtype), 1);
    scores = where(b, le(b, arange(b, width(scores), dtype), rows), scores, kMasked);
  }
  if (!a.mask) return scores;
  const Tensor mask = a.mask.rank() > scores.rank() ? select(b, a.mask, 0, 0) : a.mask;
  if (mask.dtype() != DType::boolean) return add(b, scores, cast(b, mask, scores.dtype()));
  return add(b, scores, where(b, mask, scalar_tensor(b, 0, scores.dtype()), kMasked));
}

/// The key or the value as a factor, with a head for each of the query's.
Term for_each_head(Builder& b, const Attention& a, const Tensor& x) {
  const Tensor factor = a.style.keeps_halves ? x : cast(b, x, accumulator(x.dtype()));
  return {b, a.has_groups ? with_heads(b, factor, heads(a.query)) : factor};
}

Term scores_of(Builder& b, const Attention& a) {
  // The query is smaller than the scores, but scaling it in half precision would round it.
  const Tensor query = a.style.keeps_halves ? a.query : scaled(b, a, cast(b, a.query, accumulator(a.query.dtype())));
  const Tensor products = unrounded_matmul(b, query, for_each_head(b, a, a.key).transposed());
  return {b, masked(b, a, a.style.keeps_halves ? scaled(b, a, products) : products)};
}

Term weighted_values(Builder& b, const Attention& a, const Tensor& weights) {
  const Tensor values = for_each_head(b, a, a.value);
  return {b, unrounded_matmul(b, cast(b, weights, values.dtype()), values)};
}

/// The fused kernel's way: it divides the weighted sums, of which there are far fewer than weights.
struct WeightedSums {
  WeightedSums(Builder& b, const Attention& a, const Term& scores)
      : largest(largest_or(scores, {-1}, kMasked)),
        is_blind(largest.is(kMasked)),
        shift(is_blind.pick(0, largest)),
        weights((scores - shift)("exp")),
        total(is_blind.pick(1, weights.summed({-1}, true))),
        output((weighted_values(b, a, weights) / total).to(a.query.dtype())) {}

  Term largest;
  /// Whether a query may see no key.
  Term is_blind;
  Term shift;
  Term weights;
  Term total;
  Term output;
};

Tensor attention(Builder& b, const Attention& a) {
  if (is_fused(a) && !a.style.calls_softmax) return WeightedSums(b, a, scores_of(b, a)).output;
  Term weights = scores_of(b, a)("_safe_softmax", -1);
  if (a.dropout_p > 0) weights = weights("dropout", a.dropout_p, true);
  return weighted_values(b, a, weights).to(a.query.dtype());
}

/// The fused kernels keep the heads inside the positions.
Term with_heads_inside(const Term& x) { return x.transposed(1, 2).copied().transposed(1, 2); }

Attention checked_for_fusion(const Call& call) {
  Attention a(call);
  for (const Tensor& x : {a.query, a.key, a.value}) {
    require_floats(x);
    require_same_dtype(a.query, "each operand", x);
    require(call.builder, Condition(x.rank() == 4 && a.query.rank() == 4) && width(x) == width(a.query),
            "{} must have 4 dims, and the width of query {}", x, a.query);
  }
  if (a.dropout_p != 0) fail("dropout_p is {}, but must be 0", a.dropout_p);
  if (a.mask && a.mask.rank() != 2 && a.mask.rank() != 4) fail("attn_mask {} must have 2 or 4 dims", a.mask);
  if (a.mask) require_floats(a.mask);
  return a;
}

Tensors fused(Call& call, Builder& b) {
  const Attention a = checked_for_fusion(call);
  const WeightedSums sums(b, a, scores_of(b, a));
  const Term logsumexp = (sums.shift + sums.total("log")).selected(3, 0);
  return {copy_as(b, sums.output, preserving_result(a.query)), with_heads_inside(logsumexp)};
}

Tensors fused_backward(Call& call, Builder& b, const Term& grad_out) {
  const Attention a = checked_for_fusion(call);
  const Term grad = grad_out.wide();
  // Where PyTorch has decomposed the forward op, as in a training export, it passes the weights in the place of this.
  const auto logsumexp = call.arg<Term>(5);
  const Term scores = scores_of(b, a);
  const Term weights = logsumexp.rank() == 3 ? (scores - logsumexp.unsqueezed(-1))("exp") : scores("_safe_softmax", -1);
  const Term by_weights = grad("matmul", for_each_head(b, a, a.value).transposed());
  const Term by_scores = weights * (by_weights - (grad * call.arg<Term>(4).wide()).summed({-1}, true));
  const auto like = [&](const Tensor& operand, const Tensor& each_head) {
    const Shape grouped = with_new_dim(operand.shape(), 2, floor_div(heads(a.query), max(heads(operand), 1)));
    return with_heads_inside(grad.of(each_head).reshaped(grouped).summed({2}).to(operand.dtype()));
  };
  return {like(a.query, scaled(b, a, by_scores("matmul", for_each_head(b, a, a.key)))),
          like(a.key, scaled(b, a, by_scores.transposed()("matmul", grad.of(a.query).wide()))),
          like(a.value, weights.transposed()("matmul", grad))};
}

}  // namespace

Stage attention_rule(AttentionStyle style) {
  return [style](Call& call, Builder& b, const Result& out) {
    if (!is_floating(out.dtype())) return full(b, out.shape(), 0, out.dtype());
    Attention a(call);
    a.style = {style.keeps_halves && is_half(out.dtype()), style.calls_softmax};
    return attention(b, a);
  };
}

void define_attention(Registry& ops) {
  ops.add({
      .signature = "_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
      .doc = "`softmax`, but 0 where a whole row is minus infinity.",
      .meta = safe_softmax_meta,
      .rule = safe_softmax,
      .works_along_dim = true,
  });
  ops.add({
      .signature = "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
                   "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
      .doc = "`softmax(scale * query @ key.T + attn_mask) @ value`. A query that may see no key gives zeros.",
      .meta = attention_meta,
      .rule = attention_rule({}),
      .is_random = [](const Args& args) { return unpack<double>(args[4]) > 0; },
  });
  Op kernel = declared("_scaled_dot_product_flash_attention_for_cpu",
                       "`scaled_dot_product_attention`, and the `logsumexp` of its scores.", fused);
  kernel.is_random = [](const Args& args) { return unpack<double>(args[3]) > 0; };
  add_composite(ops, std::move(kernel));
  add_declared(ops, "_scaled_dot_product_flash_attention_for_cpu_backward", "The gradients of attention.",
               fused_backward);
}

}  // namespace primref
