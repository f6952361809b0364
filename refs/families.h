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

/// An op with the schema that PyTorch has under a name such as "fft_fft" or "median.dim", and with the kind, aliasing
/// and randomness that its tags declare.
Op declared(std::string_view name, std::string doc, Stage rule = {});
/// Adds such an op as a composite.
const Op& add_declared(Registry& ops, std::string_view name, std::string doc, Stage rule);
/// Adds such an op with a meta rule of its own.
Op& add_planned(Registry& ops, std::string_view name, std::string doc, Stage meta, Stage rule);
/// `add_declared` for overloads or synonyms that one rule serves.
void add_each(Registry& ops, std::initializer_list<std::string_view> names, const std::string& doc, const Stage& rule);

/// For a function that serves several overloads: the argument of that name, or a default where it is None or absent.
template <class T>
T argument_or(const Call& call, std::string_view name, T otherwise) {
  return call.named(name).is_none() ? otherwise : unpack<T>(call.named(name));
}

/// A `magnitude` for an op that adds up elements of its first argument, in an order or with weights of its own.
double sum_of_magnitudes(const Call& call);

inline void require_floats(const Tensor& tensor) {
  require_arithmetic(tensor.dtype(), Category::floating, Category::floating);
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
void define_complex_parts(Registry& ops);
void define_bits(Registry& ops);
void define_integers(Registry& ops);
void define_fourier(Registry& ops);
void define_spectrograms(Registry& ops);
void define_window_functions(Registry& ops);
void define_gamma(Registry& ops);
void define_error_functions(Registry& ops);
void define_bessel(Registry& ops);
void define_polynomials(Registry& ops);
void define_grid_sampling(Registry& ops);
void define_patches(Registry& ops);
void define_detection(Registry& ops);
void define_recurrent(Registry& ops);
void define_parametrizations(Registry& ops);
void define_grouped_products(Registry& ops);
void define_vector_products(Registry& ops);
void define_norms(Registry& ops);
void define_factorizations(Registry& ops);
void define_solvers(Registry& ops);
void define_matrix_functions(Registry& ops);
void define_order_statistics(Registry& ops);
void define_unique(Registry& ops);
void define_segments(Registry& ops);
void define_calculus(Registry& ops);
void define_statistics(Registry& ops);
void define_assembling(Registry& ops);
void define_random(Registry& ops);
void define_losses(Registry& ops);
void define_class_losses(Registry& ops);
void define_ctc_loss(Registry& ops);
void define_activation_gradients(Registry& ops);
void define_layer_gradients(Registry& ops);
void define_norm_gradients(Registry& ops);
void define_decomposed(Registry& ops);
void define_affine(Registry& ops);
void define_integer_products(Registry& ops);

}  // namespace primref
