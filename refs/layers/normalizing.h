// What the normalizations share. They compute half precision in float32, and round once.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

/// The one dtype of the parameters that are present: the input's, or float32 beside half precision. Saved statistics
/// have it too.
DType parameter_dtype(const Tensor& input, llvm::ArrayRef<Tensor> parameters);

inline Tensor widened(Builder& b, const Tensor& x) { return cast(b, x, accumulator(x.dtype())); }

/// Statistics over some dims, which are kept. The variance is that of the deviations, so a large mean costs no digits.
struct Moments {
  Moments(Builder& b, const Tensor& x, const Ints& dims);

  Tensor mean;
  Tensor deviations;
  Tensor variance;
};

inline Tensor inverse_deviation(Builder& b, const Tensor& variance, double eps) {
  return b("rsqrt", {add(b, variance, eps)});
}

/// `x * weight + bias`, where either may be absent. With `dim`, they are vectors along it.
Tensor affine(Builder& b, Tensor x, const Tensor& weight, const Tensor& bias,
              std::optional<int64_t> dim = std::nullopt);

}  // namespace primref
