#include "normalizing.h"

namespace primref {

DType parameter_dtype(const Tensor& input, llvm::ArrayRef<Tensor> parameters) {
  require_arithmetic(input.dtype(), Category::floating, Category::floating);
  const auto* first = llvm::find_if(parameters, [](const Tensor& parameter) { return static_cast<bool>(parameter); });
  if (first == parameters.end()) return input.dtype();
  if (first->dtype() != input.dtype() && first->dtype() != accumulator(input.dtype())) {
    fail("the parameter {} must have the dtype of input {}, or be float32 beside half precision", *first, input);
  }
  for (const Tensor& other : parameters) {
    if (other && other.dtype() != first->dtype()) fail("the parameters {} and {} differ in dtype", *first, other);
  }
  return first->dtype();
}

Moments::Moments(Builder& b, const Tensor& x, const Ints& dims)
    : mean(b("mean.dim", {x, dims, true})),
      deviations(sub(b, x, mean)),
      variance(b("mean.dim", {mul(b, deviations, deviations), dims, true})) {}

Tensor affine(Builder& b, Tensor x, const Tensor& weight, const Tensor& bias, std::optional<int64_t> dim) {
  const auto placed = [&](const Tensor& parameter) {
    return cast(b, dim ? along_dim(b, parameter, *dim, x.rank()) : parameter, x.dtype());
  };
  if (weight) x = mul(b, x, placed(weight));
  return bias ? add(b, x, placed(bias)) : x;
}

}  // namespace primref
