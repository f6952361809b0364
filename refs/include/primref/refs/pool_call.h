// The arguments of the pooling ops with a sliding window, for their rules and for kernels.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// How the window moves along one spatial dim.
struct PoolAxis {
  int64_t dim;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  /// Of the input, and of the result.
  Size length;
  Size count;
};

/// For a call of `max_pool2d`, `avg_pool2d` or one of their like.
llvm::SmallVector<PoolAxis, 3> pool_axes(const Call& call);

}  // namespace primref
