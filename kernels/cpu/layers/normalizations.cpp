// Softmax and the normalizations, in one visit to each row while it is in the cache.
#include <cmath>

#include "kernels.h"
#include "simd/curves.h"
#include "simd/folds.h"
#include "support/packed.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

/// Calls `work(row, from, to)` for each run of `length` elements, in float32.
template <class Work>
void map_rows(Builder& b, const Tensor& out, const Tensor& self, int64_t length, Work work) {
  const Tensor input = packed(b, self, DType::float32);
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    const float* from = input.data_as<float>();
    auto* to = result.data_as<float>();
    parallel_for(out.numel().value() / length, length * 16, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) work(row, from + row * length, to + row * length);
    });
  });
}

template <bool kIsSafe>
void softmax_kernel(Builder& b, const Result& out, const Tensor& self) {
  const int64_t length = self.size(self.rank() - 1).value();
  map_rows(b, out, self, length, [length](int64_t /*row*/, const float* x, float* y) {
    const float largest = largest_of(x, length);
    if (kIsSafe && largest == -INFINITY) return static_cast<void>(std::fill_n(y, length, 0.0F));
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - largest;
    apply_curve(Curve::exp, y, y, length);
    const auto total = static_cast<float>(sum_of(y, length));
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] /= total;
  });
}

bool is_along_rows(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  const bool keeps_dtype = call.results[0].tensor().dtype() == self.dtype();
  return works_in_float32(call) && keeps_dtype && wrap_dim(call.arg<int64_t>(1), self) == self.rank() - 1;
}

void layer_norm_kernel(Call& call, Builder& b, const Result& out, const Tensor& input, const Shape& normalized_shape,
                       const Tensor& given_weight, const Tensor& given_bias, double eps) {
  const int64_t length = product(normalized_shape).value();
  const Tensor weight =
      given_weight ? packed(b, given_weight, DType::float32) : full(b, Size(length), 1, DType::float32);
  const Tensor bias = given_bias ? packed(b, given_bias, DType::float32) : full(b, Size(length), 0, DType::float32);
  const float* scales = weight.data_as<float>();
  const float* shifts = bias.data_as<float>();
  write_packed(b, call.results[1].tensor(), DType::float32, [&](const Tensor& means) {
    write_packed(b, call.results[2].tensor(), DType::float32, [&](const Tensor& inverses) {
      map_rows(b, out, input, length, [&, length](int64_t row, const float* x, float* y) {
        const auto count = static_cast<double>(length);
        const auto mean = static_cast<float>(sum_of(x, length) / count);
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) y[i] = (x[i] - mean) * (x[i] - mean);
        const auto inverse = static_cast<float>(1 / std::sqrt(sum_of(y, length) / count + eps));
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) y[i] = (x[i] - mean) * inverse * scales[i] + shifts[i];
        means.data_as<float>()[row] = mean;
        inverses.data_as<float>()[row] = inverse;
      });
    });
  });
}

void batch_norm_kernel(Builder& b, const Result& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Tensor& running_mean, const Tensor& running_var, double /*momentum*/, double eps) {
  const int64_t channels = input.size(1).value();
  const int64_t length = product(Sizes(input.shape()).drop_front(2)).value();
  Tensors parameters;
  for (const Tensor& given : {weight, bias, running_mean, running_var})
    parameters.push_back(packed(b, given, DType::float32));
  map_rows(b, out, input, length, [&, length](int64_t row, const float* x, float* y) {
    const auto parameter = [&](size_t which, float otherwise = 0) {
      return parameters[which] ? parameters[which].data_as<float>()[row % channels] : otherwise;
    };
    const float scale = parameter(0, 1) / std::sqrt(parameter(3) + static_cast<float>(eps));
    const float shift = parameter(1);
    const float mean = parameter(2);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = (x[i] - mean) * scale + shift;
  });
}

/// Where a channel's elements don't lie together, the rule's three passes are quicker.
bool has_planes(const Call& call) {
  constexpr int64_t kShortestPlane = 16;
  const Tensor& out = call.results[0].tensor();
  return works_in_float32(call) && is_contiguous(out) && out.stride(1).value() >= kShortestPlane;
}

}  // namespace

void add_normalizations(AddKernel add) {
  add("_softmax", {.run = softmax_kernel<false>, .accepts = is_along_rows});
  add("_safe_softmax", {.run = softmax_kernel<true>, .accepts = is_along_rows});
  add("native_layer_norm", {.run = layer_norm_kernel, .accepts = works_in_float32});
  add("_native_batch_norm_legit_no_training", {.run = batch_norm_kernel, .accepts = has_planes});
}

}  // namespace primref::cpu
