// What a convolution applies to its sums as it stores them. These four nodes run as one kernel, and only `y` exists:
//
//     sums = conv2d(x, weight)
//     normed = batch_norm(sums, ...)
//     added = add(normed, residual)
//     y = relu(added)
//
// Any of the last three may be missing. Each step rounds as its own kernel does.
#pragma once

#include <primref/graph/op.h>

#include <vector>

#include "simd/stores.h"

namespace primref::cpu {

/// The operands of a batch norm by its running statistics.
struct RunningNorm {
  explicit RunningNorm(const Call& call);

  /// One for each channel, in float or double.
  template <class T>
  std::vector<Affine<T>> maps(Builder& b) const;

  /// The first two may be absent.
  Tensor weight;
  Tensor bias;
  Tensor mean;
  Tensor variance;
  double eps;
};

/// By default it changes nothing.
struct Epilogue {
  /// Takes over as many of the followers of `calls.front()` as it can, and returns their number. `result` is that
  /// call's planned result.
  size_t absorb(llvm::ArrayRef<Call> calls, const Tensor& result);

  std::optional<RunningNorm> norm;
  /// It may be absent.
  Tensor residual;
  /// The result's dtype holds both.
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

}  // namespace primref::cpu
