// The products and convolutions that no library takes. Each thread adds up one element of the result, in order.
#pragma once

#include <primref/core/dtype.h>
#include <primref/functors/functors.h>

#include "../thread.h"

namespace primref::cuda {

/// A tensor with its missing dims filled in. Strides count elements.
template <int kRank>
struct Strided {
  void* data;
  std::array<int64_t, kRank> sizes;
  std::array<int64_t, kRank> strides;

  template <class T>
  PRIMREF_DEVICE T& at(const std::array<int64_t, kRank>& position) const {
    int64_t offset = 0;
    for (int dim = 0; dim < kRank; ++dim) offset += position[dim] * strides[dim];
    return static_cast<T*>(data)[offset];
  }

  /// The position that has this number in row-major order.
  PRIMREF_DEVICE std::array<int64_t, kRank> position_of(int64_t number) const {
    std::array<int64_t, kRank> position;
    for (int dim = kRank - 1; dim >= 0; --dim) {
      position[dim] = number % sizes[dim];
      number /= sizes[dim];
    }
    return position;
  }
};

/// Runs `plan.element<T>` for each element of the result.
template <class Plan, class T>
struct EachSum {
  Plan plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto number = thread.item<int64_t>();
    if (number >= plan.count) return;
    const auto position = plan.result.position_of(number);
    plan.result.template at<T>(position) = plan.template element<T>(position);
  }
};

/// Integers wrap around, so their signs do not matter. Half precision is widened beforehand.
template <class Plan, class Run>
void launch_real_sums(const Plan& plan, Run run) {
  const auto in = [&]<class T>(T) { run(EachSum<Plan, T>{plan}, blocks_for(plan.count)); };
  if (plan.dtype == DType::float32) return in(float{});
  if (plan.dtype == DType::float64) return in(double{});
  if (plan.dtype == DType::int64) return in(uint64_t{});
  if (plan.dtype == DType::int32) return in(uint32_t{});
  if (plan.dtype == DType::int16) return in(uint16_t{});
  in(uint8_t{});
}

/// The dims are batch, row and column.
struct PlainProduct {
  DType dtype;
  int64_t count;
  Strided<3> result;
  Strided<3> left;
  Strided<3> right;

  template <class T>
  PRIMREF_DEVICE T element(const std::array<int64_t, 3>& position) const {
    const auto [batch, row, column] = position;
    T total{};
    for (int64_t k = 0; k < left.sizes.back(); ++k)
      total = functors::plus(total, functors::mul(left.at<T>({batch, row, k}), right.at<T>({batch, k, column})));
    return total;
  }

  template <class Run>
  void launch(Run run) const {
    if (dtype == DType::complex64)
      return run(EachSum<PlainProduct, functors::ComplexOf<float>>{*this}, blocks_for(count));
    if (dtype == DType::complex128)
      return run(EachSum<PlainProduct, functors::ComplexOf<double>>{*this}, blocks_for(count));
    launch_real_sums(*this, run);
  }
};

/// Always over three spatial dims, and without a bias.
struct PlainConvolution {
  static constexpr int kAxes = 3;
  using Position = std::array<int64_t, 2 + kAxes>;

  DType dtype;
  int64_t count;
  Strided<2 + kAxes> result;
  Strided<2 + kAxes> input;
  Strided<2 + kAxes> weight;
  std::array<int64_t, kAxes> stride;
  std::array<int64_t, kAxes> padding;
  std::array<int64_t, kAxes> dilation;
  bool transposed;
  int64_t groups;

  template <class T>
  PRIMREF_DEVICE T element(const Position& at) const {
    const int64_t inputs_each = input.sizes[1] / groups;
    const int64_t outputs_each = result.sizes[1] / groups;
    const int64_t first_input = at[1] / outputs_each * inputs_each;
    const int64_t taps = weight.sizes[2] * weight.sizes[3] * weight.sizes[4];
    T total{};
    for (int64_t number = 0; number < taps; ++number) {
      Position tap = weight.position_of(number);
      Position from = at;
      const bool is_inside = locate(tap, from);
      if (!is_inside && transposed) continue;
      for (int64_t channel = 0; channel < inputs_each; ++channel) {
        from[1] = first_input + channel;
        tap[0] = transposed ? from[1] : at[1];
        tap[1] = transposed ? at[1] % outputs_each : channel;
        // The padding is multiplied too, so that an infinite weight gives NaN there.
        total = functors::plus(total, functors::mul(is_inside ? input.at<T>(from) : T{}, weight.at<T>(tap)));
      }
    }
    return total;
  }

  template <class Run>
  void launch(Run run) const {
    launch_real_sums(*this, run);
  }

 private:
  /// Moves `place` from the result to the element of the input that `tap` joins to it. False if there is none.
  PRIMREF_DEVICE bool locate(const Position& tap, Position& place) const {
    bool is_inside = true;
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t shift = tap[2 + axis] * dilation[axis] - padding[axis];
      int64_t& x = place[2 + axis];
      if (transposed && (x - shift) % stride[axis] != 0) is_inside = false;
      x = transposed ? (x - shift) / stride[axis] : x * stride[axis] + shift;
      is_inside = is_inside && x >= 0 && x < input.sizes[2 + axis];
    }
    return is_inside;
  }
};

}  // namespace primref::cuda
