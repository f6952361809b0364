// The activations, and the small formulas like them, that have a vector loop, for the dtypes that are computed in
// float32.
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
constexpr auto kSign = []<std::same_as<float> T>(T x) { return (x > 0 ? 1.0F : 0.0F) - (x < 0 ? 1.0F : 0.0F); };

constexpr auto kBlend = []<std::same_as<float> T>(T from, T to, T weight) {
  const bool is_near = std::fabs(weight) < 0.5F;
  return (is_near ? from : to) + (is_near ? weight : weight - 1) * (to - from);
};
constexpr auto kThresholdSlope = []<std::same_as<float> T>(T grad, T x, T threshold) {
  return x <= threshold ? 0 : grad;
};
constexpr auto kSigmoidSlope = []<std::same_as<float> T>(T grad, T y) { return grad * ((1 - y) * y); };
constexpr auto kTanhSlope = []<std::same_as<float> T>(T grad, T y) { return grad * (1 - y * y); };

void replace_non_finite(float* out, const float* x, int64_t count, float nan, float above, float below) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float bounded = x[i] == INFINITY ? above : x[i] == -INFINITY ? below : x[i];
    out[i] = std::isnan(x[i]) ? nan : bounded;
  }
}

void nan_to_num_kernel(const Result& out, const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                       std::optional<double> neginf) {
  const auto held = [&](double number) { return static_cast<float>(Scalar(number).cast_to(out.dtype()).as<double>()); };
  const double largest = largest_finite(out.dtype());
  const std::array stand_ins{held(nan.value_or(0)), held(posinf.value_or(largest)), held(neginf.value_or(-largest))};
  map_elements<float>(out, self, [&](float* to, const float* from, int64_t count) {
    widest<float, replace_non_finite>()(to, from, count, stand_ins[0], stand_ins[1], stand_ins[2]);
  });
}

/// For an op that takes two tensors and a number.
template <class Function>
void with_number_kernel(Call& call) {
  Operands operands(call);
  operands.constant = call.arg<Scalar>(2);
  map_pairs(operands, Function());
}

void leaky_kernel(const Result& out, const Tensor& self, const Scalar& negative_slope) {
  map_pairs(Operands(out, self, make_tensor(DType::float32, {}, negative_slope)), kLeaky);
}

void prelu_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& weight) {
  const Shape ones(self.rank(), 1);
  map_pairs(Operands(out, self, view(b, weight, self.rank() < 2 ? ones : with_size(ones, 1, weight.numel()))), kLeaky);
}

void blend(float* out, const float* from, const float* to, const float* weights, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = kBlend(from[i], to[i], weights[i]);
}

void lerp_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& end, const Value& given_weight) {
  const Tensor weight = operand_in(b, given_weight, out.dtype());
  const std::array operands{BlockAccess<float>(out), BlockAccess<float>(self), BlockAccess<float>(end),
                            BlockAccess<float>(weight)};
  for_each_block({out, self, end, weight}, [&](const Stretch& at) {
    std::array<Block<float>, 4> rooms;
    const auto read = [&](size_t i) { return operands[i].read(at, i, rooms[i]); };
    float* values = operands[0].place(at, 0, rooms[0]);
    widest<float, blend>()(values, read(1), read(2), read(3), at.count());
    operands[0].write(at, 0, values);
  });
}

template <class Function>
void simple_kernel(const Result& out, const Tensor& self) {
  map_each(out, self, Function());
}

}  // namespace

void map_curve(Curve curve, const Tensor& out, const Tensor& x) {
  map_elements<float>(out, x,
                      [curve](float* to, const float* from, int64_t count) { apply_curve(curve, to, from, count); });
}

void add_activations(AddKernel add) {
  const auto kernel = [](Curve curve) {
    return Kernel{.run = [=](const Result& out, const Tensor& self) { map_curve(curve, out, self); },
                  .accepts = works_in_float32};
  };
  add("sigmoid", kernel(Curve::sigmoid));
  add("silu", kernel(Curve::silu));
  add("leaky_relu", {.run = leaky_kernel, .accepts = works_in_float32});
  add("hardsigmoid", {.run = simple_kernel<decltype(kHardSigmoid)>, .accepts = works_in_float32});
  add("hardswish", {.run = simple_kernel<decltype(kHardSwish)>, .accepts = works_in_float32});
  add("sign", {.run = simple_kernel<decltype(kSign)>, .accepts = works_in_float32});
  add("nan_to_num", {.run = nan_to_num_kernel, .accepts = gives_narrow_floats});
  add("prelu", {.run = prelu_kernel, .accepts = works_in_float32});
  add("lerp.Tensor", {.run = lerp_kernel, .accepts = [](const Call& call) {
                        return gives_narrow_floats(call) && call.self().dtype() == call.result().dtype();
                      }});
  add("lerp.Scalar", {.run = with_number_kernel<decltype(kBlend)>, .accepts = gives_narrow_floats});
  add("threshold_backward", {.run = with_number_kernel<decltype(kThresholdSlope)>, .accepts = gives_narrow_floats});
  add("sigmoid_backward", {.run = binary_kernel<decltype(kSigmoidSlope)>, .accepts = gives_narrow_floats});
  add("tanh_backward", {.run = binary_kernel<decltype(kTanhSlope)>, .accepts = gives_narrow_floats});
  const auto gelu = [](const Result& out, const Tensor& self, std::string_view approximate) {
    map_curve(approximate == "tanh" ? Curve::gelu_by_tanh : Curve::gelu, out, self);
  };
  add("gelu", {.run = gelu, .accepts = works_in_float32});
}

}  // namespace primref::cpu
