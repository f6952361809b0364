// One function, and one file, for each family of refs.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

inline const Op& add_composite(Registry& ops, std::string_view signature, std::string doc, Stage rule,
                               OpKind kind = OpKind::other) {
  return add_composite(ops, {.signature = signature, .doc = std::move(doc), .rule = std::move(rule), .kind = kind});
}

/// For an op that may return a view, or its operand itself, although ATen's schema doesn't say so.
inline const Op& add_composite(Registry& ops, std::string_view signature, std::string doc, Stage rule,
                               Aliasing aliasing) {
  return add_composite(ops,
                       {.signature = signature, .doc = std::move(doc), .rule = std::move(rule), .aliasing = aliasing});
}

/// `is_view_if` of the ops that reshape.
inline std::optional<Condition> reshapes_in_place(const Args& args, const Tensor& result) {
  const Tensor& self = args.front().tensor();
  return self.rank() > 1 && !same(self.shape(), result.shape()) ? std::optional(is_viewable(self, result.shape()))
                                                                : std::nullopt;
}

void define_index_along(Registry& ops);
void define_index_variants(Registry& ops);
void define_gather_scatter(Registry& ops);
void define_take_put(Registry& ops);
void define_masked(Registry& ops);
void define_embedding(Registry& ops);
void define_embedding_bag(Registry& ops);
void define_view_scatter(Registry& ops);
void define_reshaping(Registry& ops);
void define_joining(Registry& ops);
void define_factories(Registry& ops);
void define_conversions(Registry& ops);
void define_arithmetic(Registry& ops);
void define_transcendental(Registry& ops);
void define_logic(Registry& ops);
void define_moments(Registry& ops);
void define_folds(Registry& ops);
void define_ordering(Registry& ops);
void define_matrices(Registry& ops);
void define_shuffles(Registry& ops);
void define_axes(Registry& ops);
void define_view_copies(Registry& ops);
void define_scans(Registry& ops);
void define_searching(Registry& ops);
void define_contractions(Registry& ops);
void define_distances(Registry& ops);
void define_clamping(Registry& ops);
void define_softmax(Registry& ops);
void define_linear_algebra(Registry& ops);
void define_guards(Registry& ops);
void define_synonyms(Registry& ops);
void define_activations(Registry& ops);
void define_dropout(Registry& ops);
void define_layer_norm(Registry& ops);
void define_batch_norm(Registry& ops);
void define_attention(Registry& ops);
void define_convolutions(Registry& ops);
void define_pooling(Registry& ops);
void define_adaptive_pooling(Registry& ops);
void define_padding(Registry& ops);
void define_upsampling(Registry& ops);
void define_in_place_shapes(Registry& ops);
void define_loops(Registry& ops);

}  // namespace primref
