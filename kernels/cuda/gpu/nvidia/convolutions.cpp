// Convolutions by cuDNN. A transposed one is the gradient of a plain one's input.
#include <primref/meta/dims.h>

#include "../../libraries/layouts.h"
#include "cudnn_graphs.h"
#include "nvidia.h"

namespace primref::cuda {
namespace {

enum Position : int64_t { kResult, kInput, kWeight, kBias };

/// The attributes that say a convolution in one direction.
struct Direction {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t geometry, input, weight, result, alpha, beta;
};

constexpr Direction kPlain{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
constexpr Direction kTransposed{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};

Descriptor geometry_of(const ConvolutionProblem& problem) {
  // cuDNN wants at least two spatial dims, so a line becomes one row.
  const auto with_rows = [](Ints list, int64_t for_rows) {
    if (list.size() == 1) list.insert(list.begin(), for_rows);
    return list;
  };
  const Ints padding = with_rows(problem.padding, 0);
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type_of(accumulator(problem.input.dtype())))
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(padding))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, padding)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, with_rows(problem.stride, 1))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, with_rows(problem.dilation, 1))
      .finalized();
}

}  // namespace

std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const ConvolutionProblem& problem) {
  const DType dtype = problem.input.dtype();
  // cuDNN tells the format from the strides, even from those of dims of size 1. It tells the groups from the sizes.
  const auto layout = [is_channels_last = has_channels_last(problem)](DType element, Sizes sizes) {
    const Shape shape = sizes.size() == 3 ? with_new_dim(sizes, 2, 1) : to_shape(sizes);
    return Tensor::fresh(element, shape, is_channels_last ? channels_last_strides(shape) : contiguous_strides(shape));
  };
  CudnnGraph graph(problem.alignment);
  const CudnnTensor result = graph.argument(kResult, layout(dtype, problem.result.shape()));
  const CudnnTensor sums =
      problem.bias ? graph.intermediate(layout(accumulator(dtype), problem.result.shape())) : result;

  const Direction& direction = problem.transposed ? kTransposed : kPlain;
  Descriptor operation(direction.operation);
  operation.set(direction.geometry, geometry_of(problem))
      .set(direction.input, graph.argument(kInput, layout(dtype, problem.input.shape())))
      .set(direction.weight, graph.argument(kWeight, layout(dtype, problem.weight.shape())))
      .set(direction.result, sums);
  if (dtype == DType::float64) {
    operation.set(direction.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(direction.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(direction.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(direction.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  graph.add(operation);
  if (problem.bias) {
    const Shape channels = with_size(Shape(problem.result.rank(), 1), 1, problem.result.size(1));
    graph.pointwise(CUDNN_POINTWISE_ADD, {sums, graph.argument(kBias, layout(dtype, channels))}, result,
                    accumulator(dtype));
  }

  // Enough to pad and transpose all three tensors, but not to write out every window of a large input.
  const Size elements = problem.result.numel() + problem.input.numel() + problem.weight.numel();
  return graph.call(gpu, {.may_use_tensor_cores = dtype != DType::float32 || problem.is_widened,
                          .most_workspace = (int64_t{64} << 20) + 4 * elements.value() * size_of(dtype)});
}

}  // namespace primref::cuda
