// The fused ops that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call where no gradient is needed.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// What a matrix means as a mask of scores, which have dims for the batch, the heads, the queries and the keys.
enum class MaskType : uint8_t { by_query_and_key, by_sample_and_key, whole };

/// A true element of the mask hides a score. Unlike `scaled_dot_product_attention`, a row that is all hidden is NaN.
Tensor masked_softmax(Builder& b, const Term& self, const Term& mask, std::optional<int64_t> dim,
                      std::optional<int64_t> mask_type) {
  require_floats(self);
  if (mask.dtype() != DType::boolean) fail("mask {} must be bool", mask);
  const bool is_short = mask.rank() == 2 && self.rank() == 4;
  if (is_short && !(mask_type >= 0 && mask_type <= 2)) fail("the matrix {} needs a mask_type of 0, 1 or 2", mask);
  const MaskType type = is_short ? static_cast<MaskType>(*mask_type) : MaskType::whole;
  const Shape shape = type == MaskType::whole
                          ? self.shape()
                          : Shape{self.size(type == MaskType::by_sample_and_key ? 0 : 2), self.size(3)};
  require(b, equal_sizes(mask.shape(), shape), "mask {} must have the shape {}", mask, shape);
  const Term hides = type == MaskType::by_sample_and_key ? mask.unsqueezed(1).unsqueezed(1) : mask;
  return hides.pick(-kInfinity, self)("softmax.int", dim.value_or(-1));
}

Tensor masked_softmax_backward(Builder& b, const Term& grad, const Term& output, const Term& mask,
                               std::optional<int64_t> dim) {
  require(b, equal_sizes(mask.shape(), grad.shape()), "mask {} must have the shape of grad_output {}", mask, grad);
  return mask.pick(0, grad)("_softmax_backward_data", mask.pick(0, output), dim.value_or(-1), grad.dtype());
}

Results multi_head_attention(Call& call, Builder& b, const Term& query, const Term& key, const Term& value,
                             int64_t embed_dim, int64_t heads, const Term& qkv_weight, const Term& qkv_bias,
                             const Term& proj_weight, const Term& proj_bias, const Term& mask, bool need_weights,
                             bool average_attn_weights) {
  require_floats(query);
  if (query.rank() != 3) fail("query {} must have 3 dims", query);
  if (heads < 1 || embed_dim < 1 || embed_dim % heads != 0)
    fail("embed_dim {} does not split into {}", embed_dim, counted(heads, "head"));
  require(b,
          query.size(2) == embed_dim && equal_sizes(key.shape(), query.shape()) &&
              equal_sizes(value.shape(), query.shape()),
          "query {}, key {} and value {} must have one shape, which ends in {}", query, key, value, embed_dim);
  const Size rows = Size(embed_dim) * 3;
  require(b, equal_sizes(qkv_weight.shape(), {rows, embed_dim}) && equal_sizes(qkv_bias.shape(), rows),
          "qkv_weight {} and qkv_bias {} must have {} rows", qkv_weight, qkv_bias, rows);
  const int64_t width = embed_dim / heads;
  const auto projected = [&](const Term& x, int64_t part) {
    const auto own = [&](const Term& stacked) { return stacked.sliced(0, embed_dim * part, embed_dim * (part + 1)); };
    return x("linear", own(qkv_weight), own(qkv_bias)).reshaped({x.size(0), x.size(1), heads, width}).transposed(1, 2);
  };
  const Term queries = projected(query, 0) * (1 / std::sqrt(static_cast<double>(width)));
  const Term scores = queries("matmul", projected(key, 1).transposed());
  // PyTorch reads a mask of floats as bools too, and does not add it.
  const Term weights = mask ? scores("_masked_softmax", mask.to(DType::boolean), -1, call.named("mask_type"))
                            : scores("softmax.int", -1);
  const Term mixed = weights("matmul", projected(value, 2)).transposed(1, 2).reshaped(query.shape());
  const Term output = mixed("linear", proj_weight, proj_bias);
  if (!need_weights || same(query.numel(), 0)) return {output, Value()};
  return {output, average_attn_weights ? weights("mean.dim", Ints{1}) : weights};
}

Tensor encoder_layer(Call& call, const Term& src, int64_t embed_dim, int64_t heads) {
  const auto given = [&](std::string_view name) { return call.named(name); };
  const auto attend = [&](const Term& x) {
    return x("_native_multi_head_attention", x, x, embed_dim, heads, given("qkv_weight"), given("qkv_bias"),
             given("proj_weight"), given("proj_bias"), given("mask"), false, true, given("mask_type"));
  };
  const auto feed_forward = [&](const Term& x) {
    const Term hidden = x("linear", given("ffn_weight_1"), given("ffn_bias_1"));
    return hidden(unpack<bool>(given("use_gelu")) ? "gelu" : "relu")("linear", given("ffn_weight_2"),
                                                                     given("ffn_bias_2"));
  };
  const auto residual = [&](const Term& x, const auto& block, std::string_view weight, std::string_view bias) {
    const auto normalized = [&](const Term& y) {
      return y("layer_norm", Ints{embed_dim}, given(weight), given(bias), given("eps"));
    };
    return unpack<bool>(given("norm_first")) ? block(normalized(x)) + x : normalized(block(x) + x);
  };
  return residual(residual(src, attend, "norm_weight_1", "norm_bias_1"), feed_forward, "norm_weight_2", "norm_bias_2");
}

}  // namespace

void define_encoder_layer(Registry& ops) {
  add_declared(ops, "_masked_softmax", "`softmax` of the elements where the mask is false.", masked_softmax);
  add_declared(ops, "_masked_softmax_backward", "The gradient of `_masked_softmax`.", masked_softmax_backward);
  add_declared(ops, "_native_multi_head_attention", "Attention between its projections, and its weights if wanted.",
               multi_head_attention);
  add_declared(ops, "_transformer_encoder_layer_fwd",
               "Self-attention and a feed-forward network, each with a residual and a layer norm.", encoder_layer);
}

}  // namespace primref
