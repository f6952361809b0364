// What the ops that interpolate, such as `upsample_bilinear2d`, compute along each dim. It is for kernels.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// Each element of the result along `dim` is a weighted sum. These tensors have a row for each term, and a column for
/// each element.
struct Interpolation {
  int64_t dim;
  Tensor positions;
  Tensor weights;
  /// Whether the term counts. Absent if all do.
  Tensor is_read;
};

/// For a call on floats: the interpolations, in the order in which they apply.
using Interpolations = std::function<std::vector<Interpolation>(const Call&)>;

/// Visits each overload by its name.
void for_each_interpolating_op(llvm::function_ref<void(const std::string&, Interpolations)> visit);

}  // namespace primref
