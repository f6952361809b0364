// Each family of kernels adds itself to the backend's table.
#pragma once

#include <primref/prims/copies.h>
#include <primref/runtime/eager_builder.h>

#include "simd/curves.h"
#include "simd/indices.h"

namespace primref::cpu {

inline IndexPointer pointer_to(const Tensor& index) { return {index.data(), index.dtype() == DType::int64}; }

inline bool is_index_vector(const Tensor& tensor) {
  return (tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64) && tensor.rank() == 1 &&
         is_contiguous(tensor);
}

void add_indexing(AddKernel add);
void add_nonzero(AddKernel add);
void add_embedding_bag(AddKernel add);
void add_copies(AddKernel add);
void add_draws(AddKernel add);
void add_arithmetic(AddKernel add);
void add_logic(AddKernel add);
void add_functions(AddKernel add);
void add_formulas(AddKernel add);
void add_where(AddKernel add);
void add_reductions(AddKernel add);
void add_scans(AddKernel add);
void add_sorts(AddKernel add);
void add_searches(AddKernel add);
void add_unique(AddKernel add);
void add_suppression(AddKernel add);
void add_products(AddKernel add);
void add_integer_products(AddKernel add);
void add_convolution(AddKernel add);
void add_fourier(AddKernel add);
void add_linear_systems(AddKernel add);
void add_distances(AddKernel add);
void add_activations(AddKernel add);
void add_normalizations(AddKernel add);
void add_norm_gradients(AddKernel add);
void add_optimizers(AddKernel add);
void add_pads(AddKernel add);
void add_pools(AddKernel add);
void add_pools_with_indices(AddKernel add);
void add_grid_sampling(AddKernel add);
void add_interpolation(AddKernel add);

/// Whether no tensor among the arguments and the first result is empty.
inline bool has_elements(const Call& call) {
  const auto is_empty = [](const Value& value) {
    return value.get_if<Tensor>() != nullptr && same(value.tensor().numel(), 0);
  };
  return llvm::none_of(call.args, is_empty) && !is_empty(call.results[0]);
}

/// The same, and whether the first argument is of a real floating dtype.
inline bool has_float_elements(const Call& call) { return is_floating(call.self().dtype()) && has_elements(call); }

/// For a reduction or a scan: whether its operand has dims and elements, and it and the result have arithmetic.
inline bool folds_numbers(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  return self.rank() > 0 && has_elements(call) && has_arithmetic(self.dtype()) &&
         has_arithmetic(call.results[0].tensor().dtype());
}

/// The terms of a sum are first converted to its dtype, which changes nothing for integers that become int64.
inline Tensor terms_of(Builder& b, const Tensor& self, DType dtype) {
  return is_exact(self.dtype()) && dtype == DType::int64 ? self : cast(b, self, dtype);
}

/// `mm` or `bmm`.
void multiply_integers(Builder& b, const Tensor& out, const Tensor& left, const Tensor& right);

/// For the dtypes that are computed in float32.
void map_curve(Curve curve, const Tensor& out, const Tensor& x);

/// See `Backend::run_chain`. The second is for a chain that ends with a scatter.
std::optional<int64_t> fill_in_blocks(const Chain& chain, int64_t block_bytes);
std::optional<int64_t> scatter_in_blocks(const Chain& chain, int64_t block_bytes);

/// For `lstm.input`. See `Backend::run_fused`.
bool run_lstm(Call& call);

/// See `Backend::takes_followers` and `Backend::fuse_followers`.
bool is_convolution(const Op& op);
std::optional<FusedCalls> fuse_with_convolution(llvm::ArrayRef<Call> calls);

/// See `Backend::add_gathered`.
bool add_gathered_rows(const Tensor& self, const Tensor& to, const Tensor& table, const Tensor& from);

/// `self[mask]`, where both are contiguous and have one shape.
Tensor compress(const Tensor& self, const Tensor& mask);

}  // namespace primref::cpu
