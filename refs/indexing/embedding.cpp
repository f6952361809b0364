#include <primref/refs/coordinates.h>

#include "families.h"

namespace primref {
namespace {

Tensor embedding_meta(Checker& m, const Tensor& weight, const Tensor& indices) {
  m.require(weight.rank() == 2, "weight must be a matrix, not {}", weight);
  m.require_index_dtype(indices);
  m.require_in_range(indices, weight, 0);
  return Tensor::fresh(weight.dtype(), with_new_dim(indices.shape(), indices.rank(), weight.size(1)));
}

Tensor embedding(Builder& b, const Tensor& weight, const Tensor& indices) { return index(b, weight, {indices}); }

Tensor backward_meta(Checker& m, const Tensor& grad, const Tensor& indices, const Size& num_weights) {
  m.require_index_dtype(indices);
  m.require(ErrorKind::index, grad.rank() > 0, "grad_output must have a last dim, but is {}", grad);
  check_reduction(m, Reduction::sum, grad.dtype());
  const Size width = grad.shape().back();
  m.require(grad.numel() == indices.numel() * width, "grad_output {} must have a row for each of indices {}", grad,
            indices);
  m.require(num_weights >= 0, "num_weights is {}, but must not be negative", num_weights);
  return Tensor::fresh(grad.dtype(), {num_weights, width});
}

Tensor backward(Builder& b, const Tensor& grad, const Tensor& indices, const Size& num_weights, const Size& padding_idx,
                bool scale_grad_by_freq) {
  const Size width = grad.shape().back();
  const Tensor ids = with_room_for(b, indices, num_weights);
  Tensor counts = logical_and(b, ge(b, ids, 0), lt(b, ids, num_weights));
  if (possibly(padding_idx >= 0 && padding_idx < num_weights)) counts = logical_and(b, counts, ne(b, ids, padding_idx));
  // What doesn't count goes to one more row, which is dropped.
  const Tensor row = where(b, counts, ids, num_weights);
  Tensor terms = reshape(b, grad, with_new_dim(indices.shape(), indices.rank(), width));
  if (scale_grad_by_freq) {
    const DType dtype = index_dtype_like(indices, indices.numel());
    const Tensor frequency = full(b, num_weights + 1, 0, dtype);
    index_put_(b, frequency, {row}, scalar_tensor(b, 1, dtype), Accumulate::yes);
    const Tensor one = scalar_tensor(b, 1, real_dtype(accumulator(inexact(grad.dtype()))));
    const Tensor scale = cast(b, div(b, one, index(b, frequency, {row})), grad.dtype());
    terms = mul(b, terms, unsqueeze(b, scale, -1));
  }
  const Tensor sums = full(b, {num_weights + 1, width}, 0, grad.dtype());
  index_put_(b, sums, {row}, terms, Accumulate::yes);
  return slice(b, sums, 0, 0, num_weights);
}

}  // namespace

void define_embedding(Registry& ops) {
  ops.add({
      .signature = "embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
                   "bool sparse=False) -> Tensor",
      .doc = "The rows of `weight` that `indices` names.",
      .indices = {"indices", {DType::int32, DType::int64}, Negatives::refused},
      .meta = embedding_meta,
      .rule = embedding,
      .kind = OpKind::move,
  });
  ops.add({
      .signature = "embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, "
                   "SymInt padding_idx, bool scale_grad_by_freq) -> Tensor",
      .doc = "Sums the rows of `grad_output` by their index. The padding index and any outside the table add nothing.",
      .indices = {"indices", {DType::int32, DType::int64}, Negatives::ignored},
      .meta = backward_meta,
      .rule = backward,
  });
}

}  // namespace primref
