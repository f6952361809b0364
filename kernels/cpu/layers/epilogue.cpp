#include "epilogue.h"

#include <primref/refs/refs.h>

#include "support/packed.h"

namespace primref::cpu {
namespace {

template <class T>
constexpr DType kDType = std::is_same_v<T, float> ? DType::float32 : DType::float64;

enum class Step : uint8_t { none, norm, residual, clamp };

Step step_of(const Op& op) {
  static const auto kSteps = [] {
    llvm::DenseMap<const Op*, Step> steps;
    const auto add = [&](Step step, std::initializer_list<const char*> names) {
      for (const char* name : names) steps[&builtin_ops().at(name)] = step;
    };
    add(Step::norm, {"batch_norm", "_native_batch_norm_legit_no_training"});
    add(Step::residual, {"add.Tensor", "add_.Tensor"});
    add(Step::clamp, {"relu", "relu_", "hardtanh", "hardtanh_"});
    return steps;
  }();
  return kSteps.lookup(&op);
}

bool is_tensor_like(const Value& value, DType dtype, Sizes shape) {
  const auto* tensor = value.get_if<Tensor>();
  return tensor != nullptr && tensor->has_data() && tensor->dtype() == dtype && same(tensor->shape(), shape);
}

bool uses_running_statistics(const Call& norm, const Tensor& result) {
  const auto is_parameter = [&](const Value& value) { return is_tensor_like(value, result.dtype(), result.size(1)); };
  const auto is_optional = [&](const Value& value) { return value.is_none() || is_parameter(value); };
  return !norm.arg<std::optional<bool>>("training").value_or(false) && is_optional(norm.named("weight")) &&
         is_optional(norm.named("bias")) && is_parameter(norm.named("running_mean")) &&
         is_parameter(norm.named("running_var"));
}

/// `relu` has no bounds among its arguments.
double bound_of(const Call& clamp, std::string_view parameter, double otherwise) {
  const Value& bound = clamp.named(parameter);
  return bound.is_none() ? otherwise : bound.get<Scalar>().as<double>();
}

}  // namespace

RunningNorm::RunningNorm(const Call& call)
    : weight(call.arg<Tensor>("weight")),
      bias(call.arg<Tensor>("bias")),
      mean(call.arg<Tensor>("running_mean")),
      variance(call.arg<Tensor>("running_var")),
      eps(call.arg<double>("eps")) {}

template <class T>
std::vector<Affine<T>> RunningNorm::maps(Builder& b) const {
  const auto parameter = [&](const Tensor& given) { return packed(b, given, kDType<T>); };
  const std::array tensors{parameter(weight), parameter(bias), parameter(mean), parameter(variance)};
  const auto data = [&](size_t i) -> const T* { return tensors[i] ? tensors[i].template data_as<T>() : nullptr; };
  const T* weights = data(0);
  const T* biases = data(1);
  const T* means = data(2);
  const T* variances = data(3);
  const int64_t channels = mean.numel().value();
  // The roots have a loop of their own, which a compiler can put into vectors.
  std::vector<T> deviations(variances, variances + channels);
#pragma omp simd
  for (int64_t i = 0; i < channels; ++i) deviations[i] = std::sqrt(deviations[i] + static_cast<T>(eps));
  std::vector<Affine<T>> all(channels);
  for (int64_t i = 0; i < channels; ++i)
    all[i] = {means[i], (weights != nullptr ? weights[i] : 1) / deviations[i], biases != nullptr ? biases[i] : 0};
  return all;
}

size_t Epilogue::absorb(llvm::ArrayRef<Call> calls, const Tensor& result) {
  size_t next = 1;
  const auto reads_sums = [&](size_t argument) {
    const auto* tensor = calls[next].args[argument].get_if<Tensor>();
    return tensor != nullptr && tensor->id() == calls[next - 1].result().id();
  };
  const auto comes = [&](Step step) { return next < calls.size() && step_of(calls[next].op) == step; };
  if (comes(Step::norm) && reads_sums(0) && uses_running_statistics(calls[next], result)) norm.emplace(calls[next++]);
  if (comes(Step::residual) && calls[next].arg<Scalar>("alpha").equals(1)) {
    const Call& sum = calls[next];
    const size_t own = reads_sums(0) ? 0 : 1;
    if (reads_sums(own) && is_tensor_like(sum.args[1 - own], result.dtype(), result.shape())) {
      residual = sum.args[1 - own].tensor();
      ++next;
    }
  }
  if (comes(Step::clamp)) {
    const double least = bound_of(calls[next], "min_val", 0);
    const double most = bound_of(calls[next], "max_val", INFINITY);
    // A bound that is NaN, or too large for the dtype, is left to the op.
    const auto fits = [&](double bound) {
      return std::isinf(bound) || std::abs(bound) <= largest_finite(result.dtype());
    };
    if (fits(least) && fits(most)) {
      low = least;
      high = most;
      ++next;
    }
  }
  return next - 1;
}

template std::vector<Affine<float>> RunningNorm::maps(Builder&) const;
template std::vector<Affine<double>> RunningNorm::maps(Builder&) const;

}  // namespace primref::cpu
