// Attention in half precision by cuDNN, which recognizes this pattern of operations and compiles one kernel for it.
#include <primref/meta/dims.h>

#include "cudnn_graphs.h"
#include "nvidia.h"

namespace primref::cuda {
namespace {

enum Position : int64_t { kResult, kQuery, kKey, kValue, kBias };

/// Older releases cannot mask with minus infinity, and take fewer widths and lengths.
constexpr size_t kOldestVersion = 91000;

/// cuDNN checks the strides of dims of size 1 too.
Tensor with_aligned_strides(const Tensor& tensor) {
  Shape strides = tensor.strides();
  strides.back() = 1;
  for (int64_t dim = 2; dim >= 0; --dim) {
    const Size inner = max(strides[dim + 1] * tensor.size(dim + 1), tensor.size(3));
    if (same(tensor.size(dim), 1)) strides[dim] = floor_div(inner + 7, 8) * 8;
  }
  return Tensor::fresh(tensor.dtype(), tensor.shape(), strides);
}

Tensor transposed(const Tensor& tensor) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  std::swap(shape[2], shape[3]);
  std::swap(strides[2], strides[3]);
  return Tensor::fresh(tensor.dtype(), shape, strides);
}

class AttentionGraph : public CudnnGraph {
 public:
  explicit AttentionGraph(const AttentionProblem& problem)
      : CudnnGraph(problem.alignment), scores_shape_(with_size(problem.query.shape(), 3, problem.key.size(2))) {
    const CudnnTensor query = argument(kQuery, with_aligned_strides(problem.query));
    const CudnnTensor key = argument(kKey, transposed(with_aligned_strides(problem.key)));
    CudnnTensor scores = product(query, key, each_score());
    scores = pointwise(CUDNN_POINTWISE_MUL, {scores, constant(static_cast<float>(problem.scale), 4)}, each_score());
    if (problem.bias)
      scores =
          pointwise(CUDNN_POINTWISE_ADD, {scores, argument(kBias, with_aligned_strides(problem.bias))}, each_score());
    if (problem.is_causal) scores = without_later_keys(scores);
    const CudnnTensor weights = softmax(scores, problem.query.dtype());
    product(weights, argument(kValue, with_aligned_strides(problem.value)),
            argument(kResult, with_aligned_strides(problem.result)));
  }

 private:
  CudnnTensor each_score(DType dtype = DType::float32) { return intermediate(Tensor::fresh(dtype, scores_shape_)); }
  CudnnTensor each_query() { return intermediate(Tensor::fresh(DType::float32, with_size(scores_shape_, 3, 1))); }

  CudnnTensor product(const CudnnTensor& left, const CudnnTensor& right, const CudnnTensor& result) {
    Descriptor precision(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    precision.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, precision.finalized())
            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left)
            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right)
            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result));
    return result;
  }

  CudnnTensor over_keys(cudnnReduceTensorOp_t fold, const CudnnTensor& scores) {
    Descriptor reduction(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    reduction.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, fold)
        .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    CudnnTensor result = each_query();
    add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction.finalized())
            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, scores)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result));
    return result;
  }

  CudnnTensor without_later_keys(const CudnnTensor& scores) {
    const CudnnTensor row = pointwise(CUDNN_POINTWISE_GEN_INDEX, scores, each_score(DType::int32), DType::float32, 2);
    const CudnnTensor column =
        pointwise(CUDNN_POINTWISE_GEN_INDEX, scores, each_score(DType::int32), DType::float32, 3);
    const CudnnTensor is_seen =
        pointwise(CUDNN_POINTWISE_CMP_GE, {row, column}, each_score(DType::boolean), DType::boolean);
    return pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, constant(-HUGE_VALF, 4), is_seen}, each_score());
  }

  CudnnTensor softmax(const CudnnTensor& scores, DType dtype) {
    const CudnnTensor largest = over_keys(CUDNN_REDUCE_TENSOR_MAX, scores);
    const CudnnTensor shifted = pointwise(CUDNN_POINTWISE_SUB, {scores, largest}, each_score());
    const CudnnTensor powers = pointwise(CUDNN_POINTWISE_EXP, shifted, each_score());
    const CudnnTensor total = over_keys(CUDNN_REDUCE_TENSOR_ADD, powers);
    // Nothing reads the logsumexp, but it is part of the pattern.
    const CudnnTensor logarithm = pointwise(CUDNN_POINTWISE_LOG, total, each_query());
    pointwise(CUDNN_POINTWISE_ADD, {largest, logarithm}, each_query());
    return pointwise(CUDNN_POINTWISE_DIV, {powers, total}, each_score(dtype));
  }

  Shape scores_shape_;
};

}  // namespace

std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const AttentionProblem& problem) {
  if (cudnn_version() < kOldestVersion) return nullptr;
  return AttentionGraph(problem).call(gpu, {.may_compile = true});
}

}  // namespace primref::cuda
