// Refs of a few steps, for which even a chain of those steps takes three times as long as one loop.
#include <primref/core/elements.h>

#include "maps.h"

namespace primref::cpu {
namespace {

constexpr auto kSign = []<Real T>(T x) { return static_cast<T>((x > 0 ? T{1} : T{0}) - (x < 0 ? T{1} : T{0})); };

constexpr auto kBlend = []<std::floating_point T>(T from, T to, T weight) {
  const bool is_near = std::fabs(weight) < T{0.5};
  return (is_near ? from : to) + (is_near ? weight : weight - 1) * (to - from);
};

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
  map_elements<float>(out, self, [stand_ins](float* to, const float* from, int64_t count) {
    widest<float, replace_non_finite>()(to, from, count, stand_ins[0], stand_ins[1], stand_ins[2]);
  });
}

template <class T>
void blend(T* out, const T* from, const T* to, const T* weights, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = kBlend(from[i], to[i], weights[i]);
}

template <class T>
void blend_all(const Tensor& out, const Tensor& self, const Tensor& end, const Tensor& weight) {
  const std::array operands{BlockAccess<T>(out), BlockAccess<T>(self), BlockAccess<T>(end), BlockAccess<T>(weight)};
  run_elementwise({out, self, end, weight}, [operands](const Stretch& at) {
    std::array<Block<T>, 4> rooms;
    const auto read = [&](size_t i) { return operands[i].read(at, i, rooms[i]); };
    T* values = operands[0].place(at, 0, rooms[0]);
    widest<T, blend<T>>()(values, read(1), read(2), read(3), at.count());
    operands[0].write(at, 0, values);
  });
}

void lerp_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& end, const Value& weight) {
  (out.dtype() == DType::float64 ? blend_all<double> : blend_all<float>)(out, self, end,
                                                                         operand_in(b, weight, out.dtype()));
}

}  // namespace

void add_formulas(AddKernel add) {
  add("sign", {.run = unary_kernel<decltype(kSign)>, .accepts = gives_arithmetic});
  add("nan_to_num", {.run = nan_to_num_kernel, .accepts = gives_narrow_floats});
  add("lerp.Tensor", {.run = lerp_kernel, .accepts = [](const Call& call) {
                        return gives_floats(call) && call.self().dtype() == call.result().dtype();
                      }});
  add("lerp.Scalar", {.run = with_number_kernel<decltype(kBlend)>, .accepts = gives_floats});
}

}  // namespace primref::cpu
