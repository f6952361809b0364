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

/// For float and double. By default it changes nothing.
template <class T>
struct Epilogue {
  /// Takes over as many of the followers of `calls.front()` as it can, and returns their number. `result` is that
  /// call's planned result.
  size_t absorb(llvm::ArrayRef<Call> calls, const Tensor& result);

  /// One for each channel, or none.
  std::vector<Affine<T>> maps;
  /// Contiguous, or absent.
  Tensor residual;
  T low = -INFINITY;
  T high = INFINITY;
};

/// Each channel's map, for a batch norm by its running statistics.
template <class T>
std::vector<Affine<T>> batch_norm_maps(const Call& call);

}  // namespace primref::cpu
