#include "families.h"
#include "products.h"

namespace primref {
namespace {

/// Makes a call of "mm" or "bmm".
using Multiply = Tensor (*)(Builder& b, std::string_view op, const Tensor& left, const Tensor& right);

Tensor rounded(Builder& b, std::string_view op, const Tensor& left, const Tensor& right) {
  return b(op, {left, right});
}

Tensor unrounded(Builder& b, std::string_view op, const Tensor& left, const Tensor& right) {
  if (!is_half(left.dtype())) return rounded(b, op, left, right);
  return b(fmt::format("{}.dtype", op), {left, right, accumulator(left.dtype())});
}

template <Multiply kMultiply>
Tensor matmul(Builder& b, const Tensor& self, const Tensor& other) {
  if (self.rank() == 0 || other.rank() == 0) fail("{} and {} must each have a dim", self, other);
  const Tensor left = self.rank() == 1 ? unsqueeze(b, self, 0) : self;
  const Tensor right = other.rank() == 1 ? unsqueeze(b, other, 1) : other;
  const Sizes left_matrix = Sizes(left.shape()).take_back(2);
  const Sizes right_matrix = Sizes(right.shape()).take_back(2);
  const auto [batch, broadcasts] = try_broadcast(Sizes(left.shape()).drop_back(2), Sizes(right.shape()).drop_back(2));
  require(b, broadcasts && left_matrix[1] == right_matrix[0], "{} cannot be multiplied by {}", self, other);
  Shape shape = batch;
  if (self.rank() > 1) shape.push_back(left_matrix[0]);
  if (other.rank() > 1) shape.push_back(right_matrix[1]);
  if (right.rank() == 2) {
    return view(b, kMultiply(b, "mm", reshape(b, left, {product(batch) * left_matrix[0], left_matrix[1]}), right),
                shape);
  }
  const auto batched = [&b, &batch = batch](const Tensor& operand, Sizes matrix) {
    Shape stretched = batch;
    stretched.append(matrix.begin(), matrix.end());
    return reshape(b, expand(b, operand, stretched), with_new_dim(matrix, 0, product(batch)));
  };
  return view(b, kMultiply(b, "bmm", batched(left, left_matrix), batched(right, right_matrix)), shape);
}

template <int64_t kRank, Multiply kMultiply>
Tensor times_vector(Builder& b, const Tensor& self, const Tensor& vector) {
  if (self.rank() != kRank || vector.rank() != 1) fail("{} and {} must have {} and 1 dims", self, vector, kRank);
  return matmul<kMultiply>(b, self, vector);
}

/// A product in half precision is scaled and added to in float32, and only then rounded.
Tensor widened(Builder& b, const Tensor& tensor) { return cast(b, tensor, accumulator(tensor.dtype())); }

/// `addmm` and its like, by the name of their product.
Tensor add_product(Builder& b, std::string_view product, const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                   const Scalar& beta, const Scalar& alpha) {
  require_same_dtype(mat2, "self", self);
  require_same_dtype(mat2, "the first factor", mat1);
  const auto scaled = [&](const Tensor& term, const Scalar& factor) {
    return factor.equals(1) ? term : mul(b, term, factor.cast_to(term.dtype()));
  };
  Tensor result =
      scaled(product == "mv" ? times_vector<2, unrounded>(b, mat1, mat2) : unrounded(b, product, mat1, mat2), alpha);
  require(b, broadcasts_to(self.shape(), result.shape()), "self {} does not broadcast to the product {}", self, result);
  // With an alpha of 0, BLAS reads neither factor. Only `addmm` always uses BLAS, and not in half precision.
  if (alpha.equals(0) && product == "mm" && !is_half(self.dtype())) result = full(b, result.shape(), 0, result.dtype());
  // With a beta of 0, not even a NaN in self counts.
  if (!beta.equals(0)) result = add(b, result, scaled(widened(b, self), beta));
  return cast(b, result, self.dtype());
}

Stage adding(std::string_view product) {
  return [product](Builder& b, const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                   const Scalar& alpha) { return add_product(b, product, self, mat1, mat2, beta, alpha); };
}

Tensor outer(Builder& b, const Tensor& self, const Tensor& vec2) {
  if (self.rank() != 1 || vec2.rank() != 1) fail("{} and {} must both be vectors", self, vec2);
  return mul(b, unsqueeze(b, self, 1), vec2);
}

Tensor linear_by_addmm(Builder& b, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const Sizes batch = Sizes(input.shape()).drop_back();
  require(b, input.shape().back() == weight.size(1), "{} cannot be multiplied by the transpose of {}", input, weight);
  require(b, broadcasts_to(bias.shape(), weight.size(0)), "bias {} does not broadcast to the rows of {}", bias, weight);
  const Tensor rows = reshape(b, input, {product(batch), input.shape().back()});
  return view(b, b("addmm", {bias, rows, transpose(b, weight, 0, 1)}),
              with_size(input.shape(), input.rank() - 1, weight.size(0)));
}

Tensor linear(Builder& b, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.rank() > 2) fail("weight must be a matrix or a vector, not {}", weight);
  if (!bias) return matmul<rounded>(b, input, transpose(b, weight, 0, -1));
  require_same_dtype(weight, "input", input);
  require_same_dtype(weight, "bias", bias);
  if (input.rank() > 0 && weight.rank() == 2 && bias.rank() <= 1) return linear_by_addmm(b, input, weight, bias);
  const Tensor result = unrounded_matmul(b, input, transpose(b, weight, 0, -1));
  if (input.rank() == 2 && weight.rank() == 1) fail("with a bias, weight must be a matrix, not {}", weight);
  require(b, broadcasts_to(bias.shape(), result.shape()), "bias {} does not broadcast to the product {}", bias, result);
  return cast(b, add(b, result, widened(b, bias)), input.dtype());
}

/// The overload of `mm` or `bmm` that PyTorch has only on a GPU.
void add_product_with_dtype(Registry& ops, const Op& plain) {
  const auto meta = [&plain](Call& call, const Tensor& self, const Tensor& /*mat2*/, DType out_dtype) {
    if (out_dtype != self.dtype() && out_dtype != accumulator(self.dtype()))
      fail("out_dtype is {}, but must be that of {}, or float32 for half precision", out_dtype, self);
    plain.meta(call);
    return Tensor::fresh(out_dtype, call.results.front().tensor().shape());
  };
  const auto rule = [&plain](Builder& b, const Tensor& self, const Tensor& mat2, DType out_dtype) {
    return b.call(plain, {cast(b, self, out_dtype), cast(b, mat2, out_dtype)});
  };
  add_planned(ops, plain.signature.base + ".dtype",
              fmt::format("`{}`, with a float32 result for factors in half precision.", plain.signature.base), meta,
              rule)
      .plain_product = &plain;
}

}  // namespace

Tensor unrounded_matmul(Builder& b, const Tensor& self, const Tensor& other) {
  return matmul<unrounded>(b, self, other);
}

void define_linear_algebra(Registry& ops) {
  for (const char* plain : {"mm", "bmm"}) add_product_with_dtype(ops, ops.at(plain));
  add_composite(ops, "dot(Tensor self, Tensor tensor) -> Tensor", "The inner product of two vectors.",
                times_vector<1, rounded>);
  add_composite(ops, "mv(Tensor self, Tensor vec) -> Tensor", "The product of a matrix and a vector.",
                times_vector<2, rounded>);
  add_composite(ops, "outer(Tensor self, Tensor vec2) -> Tensor", "The product of each pair from two vectors.", outer);
  add_composite(ops, "addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                "`beta * self + alpha * (mat @ vec)`.", adding("mv"));
  add_composite(ops, "baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                "`beta * self + alpha * (batch1 @ batch2)`.", adding("bmm"));
  add_composite(ops, {
                         .signature = "matmul(Tensor self, Tensor other) -> Tensor",
                         .doc = "The matrix product, with vectors promoted and batches broadcast.",
                         .rule = matmul<rounded>,
                     });
  add_composite(
      ops, {
               .signature = "addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
               .doc = "`beta * self + alpha * (mat1 @ mat2)`.",
               .rule = adding("mm"),
           });
  add_composite(ops, {
                         .signature = "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
                         .doc = "`input @ weight.T + bias`.",
                         .rule = linear,
                     });
}

}  // namespace primref
