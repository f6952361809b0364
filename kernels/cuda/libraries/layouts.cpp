#include "layouts.h"

#include <llvm/ADT/STLExtras.h>

namespace primref::cuda {
namespace {

bool has_32_bit_offsets(const Tensor& tensor) { return tensor.span().value() <= INT32_MAX; }

}  // namespace

std::optional<MatrixLayout> matrix_layout(const Tensor& matrices) {
  const int64_t batch_stride = matrices.rank() == 3 && !same(matrices.size(0), 1) ? matrices.stride(0).value() : 0;
  const int64_t rows = matrices.rank() - 2;
  const int64_t columns = matrices.rank() - 1;
  for (const auto& [outer, inner] : {std::pair(rows, columns), std::pair(columns, rows)}) {
    const int64_t length = matrices.size(inner).value();
    const int64_t pitch = same(matrices.size(outer), 1) ? length : matrices.stride(outer).value();
    if ((length == 1 || same(matrices.stride(inner), 1)) && pitch >= length && pitch <= INT32_MAX)
      return MatrixLayout{.is_row_major = outer == rows, .pitch = pitch, .batch_stride = batch_stride};
  }
  return std::nullopt;
}

Shape channels_last_strides(Sizes shape) {
  Ints order = iota(std::ssize(shape));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense_strides(shape, order);
}

bool has_channels_last(const ConvolutionProblem& problem) {
  return llvm::all_of(std::array{problem.result, problem.input, problem.weight},
                      [](const Tensor& tensor) { return has_strides(tensor, channels_last_strides(tensor.shape())); });
}

bool has_aligned_rows(const Tensor& tensor) {
  const int64_t last = tensor.rank() - 1;
  for (int64_t dim = 0; dim < last; ++dim) {
    if (!same(tensor.size(dim), 1) && tensor.stride(dim).value() * size_of(tensor.dtype()) % kFullAlignment != 0)
      return false;
  }
  return same(tensor.size(last), 1) || same(tensor.stride(last), 1);
}

bool suits_library(const ProductProblem& problem) {
  const DType dtype = problem.left.dtype();
  if (is_exact(dtype) || (problem.bias && is_complex(dtype))) return false;
  return llvm::all_of(std::array{problem.result, problem.left, problem.right}, [](const Tensor& matrices) {
    return matrix_layout(matrices) && std::ranges::max(concrete(matrices.shape())) <= INT32_MAX;
  });
}

bool suits_library(const ConvolutionProblem& problem) {
  const std::array tensors{problem.result, problem.input, problem.weight};
  if (!is_floating(problem.input.dtype()) || !llvm::all_of(tensors, has_32_bit_offsets)) return false;
  if (!has_channels_last(problem) && !llvm::all_of(tensors, is_contiguous)) return false;
  // A transposed convolution is the gradient of a plain one, which must then give the input's size back.
  const Tensor& large = problem.transposed ? problem.result : problem.input;
  const Tensor& small = problem.transposed ? problem.input : problem.result;
  for (size_t axis = 0; axis < problem.stride.size(); ++axis) {
    if (std::max({problem.stride[axis], problem.padding[axis], problem.dilation[axis]}) > INT16_MAX) return false;
    const int64_t reach = (problem.weight.shape()[axis + 2].value() - 1) * problem.dilation[axis] + 1;
    const int64_t room = large.shape()[axis + 2].value() + 2 * problem.padding[axis] - reach;
    if (room / problem.stride[axis] + 1 != small.shape()[axis + 2].value()) return false;
  }
  return true;
}

bool suits_library(const AttentionProblem& problem) {
  if (!is_half(problem.query.dtype()) || problem.alignment < kFullAlignment) return false;
  // A flash kernel may find the largest score before it scales, and may give batches and heads a dim of its grid each.
  if (!(problem.scale > 0) || std::max(problem.query.size(0).value(), problem.query.size(1).value()) > UINT16_MAX)
    return false;
  // cuDNN's release notes list wrong results for a single causal query, and PyTorch gives it no single key.
  if (same(problem.key.size(2), 1) || (problem.is_causal && same(problem.query.size(2), 1))) return false;
  if (problem.bias && (problem.bias.dtype() != problem.query.dtype() || !has_aligned_rows(problem.bias))) return false;
  return llvm::all_of(std::array{problem.result, problem.query, problem.key, problem.value}, [](const Tensor& tensor) {
    const int64_t width = tensor.size(3).value();
    return width % 8 == 0 && width <= 256 && has_aligned_rows(tensor) && !is_expanded(tensor) &&
           has_32_bit_offsets(tensor);
  });
}

bool suits_library(const TransformProblem& problem) {
  // Even real data is read as pairs.
  const int64_t pair_bytes = 2 * size_of(real_dtype(problem.input.dtype()));
  return problem.input.rank() <= 4 && problem.alignment >= pair_bytes && is_contiguous(problem.input) &&
         is_contiguous(problem.result);
}

}  // namespace primref::cuda
