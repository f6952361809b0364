// The activations and gradients that have a vector loop, for the dtypes that are computed in float32.
#include <primref/core/elements.h>

#include "basic/maps.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

// Each of these has so little to compute that even a chain of its rule's steps takes three times as long.

constexpr auto kLeaky = []<std::same_as<float> T>(T x, T slope) { return x > 0 ? x : x * slope; };
constexpr auto kRamp = []<std::same_as<float> T>(T x) {
  const T raised = x + 3 < 0 ? 0 : x + 3;
  return raised > 6 ? 6 : raised;
};
constexpr auto kHardSigmoid = []<std::same_as<float> T>(T x) { return kRamp(x) / 6; };
constexpr auto kHardSwish = []<std::same_as<float> T>(T x) { return x * kRamp(x) / 6; };

constexpr auto kThresholdSlope = []<std::same_as<float> T>(T grad, T x, T threshold) {
  return x <= threshold ? 0 : grad;
};
constexpr auto kHardSigmoidSlope = []<std::same_as<float> T>(T grad, T x) {
  return std::fabs(x) < 3 ? grad * (1.0F / 6) : 0;
};
constexpr auto kHardSwishSlope = []<std::same_as<float> T>(T grad, T x) {
  const T rising = grad * (x / 3 + 0.5F);
  return x <= -3 ? 0 : x < 3 ? rising : grad;
};
constexpr auto kSigmoidSlope = []<std::same_as<float> T>(T grad, T y) { return grad * ((1 - y) * y); };
constexpr auto kTanhSlope = []<std::same_as<float> T>(T grad, T y) { return grad * (1 - y * y); };

void leaky_kernel(const Result& out, const Tensor& self, const Scalar& negative_slope) {
  map_pairs(Operands(out, self, make_tensor(DType::float32, {}, negative_slope)), kLeaky);
}

}  // namespace

void map_curve(Curve curve, const Tensor& out, const Tensor& x) {
  map_elements<float>(
      out, x, [curve](float* to, const float* from, int64_t count) { apply_curve(curve, to, from, count); },
      Effort::heavy);
}

void add_activations(AddKernel add) {
  const auto kernel = [](Curve curve) {
    return Kernel{.run = [=](const Result& out, const Tensor& self) { map_curve(curve, out, self); },
                  .accepts = works_in_float32};
  };
  add("sigmoid", kernel(Curve::sigmoid));
  add("silu", kernel(Curve::silu));
  add("leaky_relu", {.run = leaky_kernel, .accepts = works_in_float32});
  add("hardsigmoid", {.run = unary_kernel<decltype(kHardSigmoid)>, .accepts = works_in_float32});
  add("hardswish", {.run = unary_kernel<decltype(kHardSwish)>, .accepts = works_in_float32});
  add("_prelu_kernel", {.run = binary_kernel<decltype(kLeaky)>, .accepts = works_in_float32});
  add("threshold_backward", {.run = with_number_kernel<decltype(kThresholdSlope)>, .accepts = gives_narrow_floats});
  add("hardsigmoid_backward", {.run = binary_kernel<decltype(kHardSigmoidSlope)>, .accepts = gives_narrow_floats});
  add("hardswish_backward", {.run = binary_kernel<decltype(kHardSwishSlope)>, .accepts = gives_narrow_floats});
  add("sigmoid_backward", {.run = binary_kernel<decltype(kSigmoidSlope)>, .accepts = gives_narrow_floats});
  add("tanh_backward", {.run = binary_kernel<decltype(kTanhSlope)>, .accepts = gives_narrow_floats});
  const auto gelu = [](const Result& out, const Tensor& self, std::string_view approximate) {
    map_curve(approximate == "tanh" ? Curve::gelu_by_tanh : Curve::gelu, out, self);
  };
  add("gelu", {.run = gelu, .accepts = works_in_float32});
}

}  // namespace primref::cpu
