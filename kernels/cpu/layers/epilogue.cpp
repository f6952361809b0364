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

template <class T>
std::vector<Affine<T>> batch_norm_maps(const Call& call) {
  const auto parameter = [&](std::string_view name) { return packed(call.builder, call.arg<Tensor>(name), kDType<T>); };
  const std::array tensors{parameter("weight"), parameter("bias"), parameter("running_mean"), parameter("running_var")};
  const auto data = [&](size_t i) -> const T* { return tensors[i] ? tensors[i].template data_as<T>() : nullptr; };
  const T* weights = data(0);
  const T* biases = data(1);
  const T* means = data(2);
  const T* variances = data(3);
  const auto eps = static_cast<T>(call.arg<double>("eps"));
  std::vector<Affine<T>> maps(tensors[2].numel().value());
  for (size_t i = 0; i < maps.size(); ++i) {
    maps[i] = {means[i], (weights != nullptr ? weights[i] : 1) / std::sqrt(variances[i] + eps),
               biases != nullptr ? biases[i] : 0};
  }
  return maps;
}

template <class T>
size_t Epilogue<T>::absorb(llvm::ArrayRef<Call> calls, const Tensor& result) {
  size_t next = 1;
  const auto reads_sums = [&](size_t argument) {
    const auto* tensor = calls[next].args[argument].get_if<Tensor>();
    return tensor != nullptr && tensor->id() == calls[next - 1].result().id();
  };
  const auto comes = [&](Step step) { return next < calls.size() && step_of(calls[next].op) == step; };
  if (comes(Step::norm) && reads_sums(0) && uses_running_statistics(calls[next], result))
    maps = batch_norm_maps<T>(calls[next++]);
  if (comes(Step::residual) && calls[next].arg<Scalar>("alpha").equals(1)) {
    const Call& sum = calls[next];
    const size_t own = reads_sums(0) ? 0 : 1;
    if (reads_sums(own) && is_tensor_like(sum.args[1 - own], result.dtype(), result.shape())) {
      residual = packed(sum.builder, sum.args[1 - own].tensor(), result.dtype());
      ++next;
    }
  }
  if (comes(Step::clamp)) {
    const double least = bound_of(calls[next], "min_val", 0);
    const double most = bound_of(calls[next], "max_val", INFINITY);
    // A bound that is NaN, or too large for the dtype, is left to the op.
    const auto fits = [](double bound) {
      return std::isinf(bound) || std::abs(bound) <= std::numeric_limits<T>::max();
    };
    if (fits(least) && fits(most)) {
      low = static_cast<T>(least);
      high = static_cast<T>(most);
      ++next;
    }
  }
  return next - 1;
}

template struct Epilogue<float>;
template struct Epilogue<double>;
template std::vector<Affine<float>> batch_norm_maps(const Call&);

}  // namespace primref::cpu
