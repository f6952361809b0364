// The dtypes and layouts that NVIDIA's libraries take. A library may still decline a problem for which it has no
// repeatable algorithm.
#pragma once

#include "libraries.h"

namespace primref::cuda {

/// A matrix whose rows, or whose columns, are contiguous and do not overlap. Distances count elements.
struct MatrixLayout {
  bool is_row_major;
  /// From one of those rows or columns to the next.
  int64_t pitch;
  int64_t batch_stride;
};

/// For a matrix or a batch of them.
std::optional<MatrixLayout> matrix_layout(const Tensor& matrices);

/// The dense strides of a convolution's tensor whose dim 1 is innermost.
Shape channels_last_strides(Sizes shape);
/// Whether all three tensors have their channels last.
bool has_channels_last(const ConvolutionProblem& problem);

/// Whether each row is contiguous, and starts a multiple of 16 bytes after the first.
bool has_aligned_rows(const Tensor& tensor);

bool suits_library(const ProductProblem& problem);
bool suits_library(const ConvolutionProblem& problem);
bool suits_library(const AttentionProblem& problem);
bool suits_library(const TransformProblem& problem);

}  // namespace primref::cuda
