#include "families.h"

namespace primref {
namespace {

Tensor matmul(Builder& b, const Tensor& self, const Tensor& other) {
  if (self.rank() == 0 || other.rank() == 0) fail("{} and {} must each have a dim", self, other);
  const Tensor left = self.rank() == 1 ? unsqueeze(b, self, 0) : self;
  const Tensor right = other.rank() == 1 ? unsqueeze(b, other, 1) : other;
  const Sizes left_matrix = Sizes(left.shape()).take_back(2);
  const Sizes right_matrix = Sizes(right.shape()).take_back(2);
  const auto [batch, broadcasts] = try_broadcast(Sizes(left.shape()).drop_back(2), Sizes(right.shape()).drop_back(2));
  require(b, broadcasts && left_matrix[1] == right_matrix[0],
          fmt::format("{} cannot be multiplied by {}", self, other));
  Shape shape = batch;
  if (self.rank() > 1) shape.push_back(left_matrix[0]);
  if (other.rank() > 1) shape.push_back(right_matrix[1]);
  if (right.rank() == 2) {
    return view(b, b("mm", {reshape(b, left, {product(batch) * left_matrix[0], left_matrix[1]}), right}), shape);
  }
  const auto batched = [&b, &batch = batch](const Tensor& operand, Sizes matrix) {
    Shape stretched = batch;
    stretched.append(matrix.begin(), matrix.end());
    return reshape(b, expand(b, operand, stretched), with_new_dim(matrix, 0, product(batch)));
  };
  return view(b, b("bmm", {batched(left, left_matrix), batched(right, right_matrix)}), shape);
}

Tensor addmm(Builder& b, const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  require_same_dtype(mat2, "self", self);
  const auto scaled = [&](const Tensor& term, const Scalar& factor) {
    return factor.equals(1) ? term : mul(b, term, factor.cast_to(accumulator(term.dtype())));
  };
  Tensor result = scaled(b("mm", {mat1, mat2}), alpha);
  require(b, broadcasts_to(self.shape(), result.shape()),
          fmt::format("self {} does not broadcast to the product {}", self, result));
  // With a beta of 0, not even a NaN in self counts.
  return beta.equals(0) ? result : add(b, result, scaled(self, beta));
}

Tensor linear(Builder& b, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.rank() > 2) fail("weight must be a matrix or a vector, not {}", weight);
  Tensor result = matmul(b, input, transpose(b, weight, 0, -1));
  if (!bias) return result;
  if (input.rank() == 2 && weight.rank() == 1) fail("with a bias, weight must be a matrix, not {}", weight);
  require_same_dtype(weight, "bias", bias);
  require(b, broadcasts_to(bias.shape(), result.shape()),
          fmt::format("bias {} does not broadcast to the product {}", bias, result));
  return add(b, result, bias);
}

}  // namespace

void define_linear_algebra(Registry& ops) {
  add_composite(ops, {
                         .signature = "matmul(Tensor self, Tensor other) -> Tensor",
                         .doc = "The matrix product, with vectors promoted and batches broadcast.",
                         .rule = matmul,
                     });
  add_composite(
      ops, {
               .signature = "addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
               .doc = "`beta * self + alpha * (mat1 @ mat2)`.",
               .rule = addmm,
           });
  add_composite(ops, {
                         .signature = "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
                         .doc = "`input @ weight.T + bias`.",
                         .rule = linear,
                     });
}

}  // namespace primref
