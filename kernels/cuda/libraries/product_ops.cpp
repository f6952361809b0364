// Matrix products and convolutions: by a library where one takes them, and otherwise by a plain kernel.
#include <primref/prims/convolution.h>

#include "layouts.h"
#include "library_ops.h"

namespace primref::cuda {
namespace {

/// Dims of size 1 are added before dim `at`.
template <int kRank>
Strided<kRank> strided(const Tensor& tensor, int64_t at) {
  Strided<kRank> filled{.data = tensor.data()};
  filled.sizes.fill(1);
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const int64_t place = dim < at ? dim : dim + kRank - tensor.rank();
    filled.sizes[place] = tensor.size(dim).value();
    filled.strides[place] = tensor.stride(dim).value();
  }
  return filled;
}

Tensor widened(Builder& b, const Tensor& tensor) { return cast(b, tensor, accumulator(tensor.dtype())); }

/// Where sums are carried until they are rounded into `out`.
Tensor sums_for(Builder& b, const Tensor& out) {
  if (!is_half(out.dtype())) return out;
  return backend_of(b).allocate_for(Tensor::fresh(DType::float32, out.shape(), out.strides()));
}

void finish(Builder& b, const Tensor& out, const Tensor& sums, const Tensor& bias) {
  if (bias) b("add_.Tensor", {sums, bias});
  if (sums.id() != out.id()) copy_(b, out, sums);
}

/// A batch that repeats one matrix is copied once.
Tensor as_matrices(Builder& b, const Tensor& operand) {
  if (matrix_layout(operand)) return operand;
  const bool repeats = operand.rank() == 3 && is_repeated(operand, 0);
  return expand(b, contiguous(b, repeats ? slice(b, operand, 0, 0, 1) : operand), operand.shape());
}

void multiply(Builder& b, const Tensor& out, Tensor left, Tensor right, const Tensor& bias) {
  if (same(out.numel(), 0)) return;
  const bool asks_library = !is_exact(out.dtype()) && !same(left.numel(), 0);
  if (asks_library) {
    left = as_matrices(b, left);
    right = as_matrices(b, right);
    if (ran_in_library(b, ProductProblem{out, left, right, bias ? contiguous(b, bias) : bias})) return;
  }
  const Tensor sums = sums_for(b, out);
  if (!asks_library || !ran_in_library(b, ProductProblem{sums, left, right})) {
    left = widened(b, left);
    right = widened(b, right);
    machine_of(b).run(PlainProduct{sums.dtype(), sums.numel().value(), strided<3>(sums, 0), strided<3>(left, 0),
                                   strided<3>(right, 0)});
  }
  finish(b, out, sums, bias);
}

void product_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat2) {
  multiply(b, out, self, mat2, {});
}

/// Whether `bias` has one value for each column of a result that is laid out as a product's is.
bool is_row_of(const Tensor& bias, const Tensor& out) {
  return bias && bias.rank() == 1 && same(bias.size(0), out.shape().back()) && is_contiguous(out);
}

void addmm_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& mat1, const Tensor& mat2) {
  multiply(b, out, mat1, mat2, self);
}

bool adds_a_plain_row(const Call& call) {
  return unpack<Scalar>(call.named("beta")).equals(1) && unpack<Scalar>(call.named("alpha")).equals(1) &&
         is_row_of(call.named("self").tensor(), call.results.front().tensor());
}

void linear_kernel(Builder& b, const Result& out, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const Size rows = product(Sizes(input.shape()).drop_back());
  multiply(b, view(b, out, {rows, weight.size(0)}), reshape(b, input, {rows, weight.size(1)}),
           transpose(b, weight, 0, 1), bias);
}

bool has_a_bias_row(const Call& call) {
  return call.named("weight").tensor().rank() == 2 &&
         is_row_of(unpack<Tensor>(call.named("bias")), call.results.front().tensor());
}

/// The library wants all three tensors in one dtype and one format. The dtype is that of `out`.
bool convolved_in_library(Builder& b, const Tensor& out, const Convolution& c, const Tensor& bias,
                          bool is_channels_last) {
  const auto in_format = [&](const Tensor& tensor) {
    const Sizes shape = tensor.shape();
    return Tensor::fresh(out.dtype(), shape,
                         is_channels_last ? channels_last_strides(shape) : contiguous_strides(shape));
  };
  ConvolutionProblem problem{.result = in_format(out),
                             .input = in_format(c.input),
                             .weight = in_format(c.weight),
                             .bias = bias ? laid_out(b, bias, contiguous_result(bias)) : bias,
                             .stride = c.stride,
                             .padding = c.padding,
                             .dilation = c.dilation,
                             .transposed = c.transposed,
                             .groups = c.groups,
                             .is_widened = out.dtype() != c.input.dtype()};
  // Nothing is copied for a problem that is declined.
  if (machine_of(b).libraries().prepare(problem) == nullptr) return false;
  const bool is_direct = has_strides(out, problem.result.strides());
  problem.result = is_direct ? out : backend_of(b).allocate_for(problem.result);
  problem.input = laid_out(b, c.input, problem.input);
  problem.weight = laid_out(b, c.weight, problem.weight);
  if (!ran_in_library(b, problem)) return false;
  if (!is_direct) copy_(b, out, problem.result);
  return true;
}

void convolve_plainly(Builder& b, const Tensor& out, const Convolution& c) {
  constexpr int kAxes = PlainConvolution::kAxes;
  const auto each_axis = [](const Ints& given, int64_t for_others) {
    std::array<int64_t, kAxes> values{for_others, for_others, for_others};
    std::ranges::copy_backward(given, values.end());
    return values;
  };
  const Tensor input = widened(b, c.input);
  const Tensor weight = widened(b, c.weight);
  machine_of(b).run(PlainConvolution{out.dtype(), out.numel().value(), strided<2 + kAxes>(out, 2),
                                     strided<2 + kAxes>(input, 2), strided<2 + kAxes>(weight, 2),
                                     each_axis(c.stride, 1), each_axis(c.padding, 0), each_axis(c.dilation, 1),
                                     c.transposed, c.groups});
}

void convolution_kernel(Call& call, Builder& b, const Result& out) {
  if (same(out.numel(), 0)) return;
  const Convolution c(call);
  const bool is_channels_last = !is_contiguous(out) || has_strides(c.input, channels_last_strides(c.input.shape()));
  if (is_half(out.dtype())) {
    // The bias must be added before the rounding. Most engines that can do so want the channels last.
    if (convolved_in_library(b, out, c, c.bias, is_channels_last)) return;
    if (!is_channels_last && convolved_in_library(b, out, c, c.bias, true)) return;
  }
  const Tensor sums = sums_for(b, out);
  if (!convolved_in_library(b, sums, c, {}, is_channels_last)) convolve_plainly(b, sums, c);
  finish(b, out, sums, c.bias ? along_dim(b, c.bias, 1, out.rank()) : c.bias);
}

}  // namespace

void add_product_kernels(AddKernel add) {
  for (const char* op : {"mm", "mm.dtype", "bmm", "bmm.dtype"}) add(op, {product_kernel});
  add("addmm", {addmm_kernel, adds_a_plain_row});
  add("linear", {linear_kernel, has_a_bias_row});
  add("convolution", {convolution_kernel});
}

}  // namespace primref::cuda
