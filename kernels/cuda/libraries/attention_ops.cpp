// `scaled_dot_product_attention` as one fused call. A call that no fused kernel takes goes to the op's rule.
#include <primref/prims/rewrite.h>

#include <cmath>

#include "layouts.h"
#include "library_ops.h"

namespace primref::cuda {
namespace {

constexpr int64_t kRank = 4;

Tensor with_all_dims(Builder& b, Tensor tensor) {
  while (tensor.rank() < kRank) tensor = unsqueeze(b, tensor, 0);
  return tensor;
}

/// Gives the key or the value the result's batch. It keeps its own heads.
Tensor for_each_batch(Builder& b, const Tensor& operand, const Size& batch) {
  const Tensor tensor = with_all_dims(b, operand);
  return expand(b, tensor, with_size(tensor.shape(), 0, batch));
}

/// The mask as numbers, in rows that are aligned as cuDNN wants them. Rows that repeat are never copied.
Tensor bias_of(Builder& b, const Tensor& given, const Tensor& query, const Size& keys) {
  if (!given) return {};
  const Tensor whole = with_all_dims(b, given);
  Tensor mask = corner(b, whole, unrepeated_shape(whole));
  if (mask.dtype() == DType::boolean)
    mask = where(b, mask, scalar_tensor(b, 0, query.dtype()), scalar_tensor(b, -HUGE_VAL, query.dtype()));
  const Shape shape = with_size(mask.shape(), 3, keys);
  mask = expand(b, mask, shape);
  if (is_half(mask.dtype()) && (!has_aligned_rows(mask) || alignment_of(mask) != kFullAlignment)) {
    const Shape padded = with_size(shape, 3, floor_div(keys + 7, 8) * 8);
    const Tensor rows = corner(b, empty(b, padded, mask.dtype()), shape);
    copy_(b, rows, mask);
    mask = rows;
  }
  return expand(b, mask, with_size(shape, 2, query.size(2)));
}

void attention_kernel(Call& call, Builder& b, const Result& out, const Tensor& query, const Tensor& key,
                      const Tensor& value, const Tensor& attn_mask, double /*dropout_p*/, bool is_causal,
                      std::optional<double> scale) {
  const Tensor result = with_all_dims(b, out);
  const Tensor queries = expand(b, with_all_dims(b, query), with_size(result.shape(), 3, query.shape().back()));
  const Tensor keys = for_each_batch(b, key, result.size(0));
  const AttentionProblem problem{.result = result,
                                 .query = queries,
                                 .key = keys,
                                 .value = for_each_batch(b, value, result.size(0)),
                                 .bias = bias_of(b, attn_mask, queries, keys.size(2)),
                                 .is_causal = is_causal,
                                 .scale = scale.value_or(1 / std::sqrt(queries.size(3).typical()))};
  if (ran_in_library(b, problem)) return;
  Call by_rule(b, call.op, call.args);
  copy_(b, out, apply_rule(by_rule, call.op.rule).front().tensor());
}

bool can_be_fused(const Call& call) {
  const Tensor& out = call.results.front().tensor();
  const auto has_elements = [&](std::string_view operand) { return !same(call.named(operand).tensor().numel(), 0); };
  return accumulator(out.dtype()) == DType::float32 && out.rank() <= kRank &&
         unpack<double>(call.named("dropout_p")) == 0 && has_elements("query") && has_elements("key") &&
         has_elements("value");
}

}  // namespace

void add_attention_kernels(AddKernel add) { add("scaled_dot_product_attention", {attention_kernel, can_be_fused}); }

}  // namespace primref::cuda
