// Activations and softmax.
#include <primref/meta/dims.h>

#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

/// Clip takes a bound that is left out for the largest finite number, so both are always given.
Ssas clip(const Step& s, const Scalar& low, const Scalar& high) {
  if (!(low.as<double>() <= high.as<double>())) return declined();
  return {s.f.map("Clip", {s.self(), s.f.constant(low, s.dtype()), s.f.constant(high, s.dtype())})};
}

Ssas clamp(const Step& s) {
  return clip(s, s.arg<std::optional<Scalar>>("min").value_or(-HUGE_VAL),
              s.arg<std::optional<Scalar>>("max").value_or(HUGE_VAL));
}

Ssas gelu(const Step& s) {
  const bool is_exact = s.arg<std::string_view>("approximate") == "none";
  return {s.f.map("Gelu", {s.self()}, {{"approximate", std::string_view(is_exact ? "none" : "tanh")}})};
}

/// An attribute is a float32, which would round the slope of a float64 tensor.
Ssas leaky_relu(const Step& s) {
  if (s.dtype() == DType::float64) return declined();
  return {s.f.map("LeakyRelu", {s.self()}, {{"alpha", static_cast<float>(s.arg<double>("negative_slope"))}})};
}

Ssas softmax(const Step& s, std::string_view type) {
  if (s.shape().empty()) return declined();
  return {s.f.map(type, {s.self()}, {{"axis", wrap_dim(s.arg<int64_t>("dim"), s.self().rank())}})};
}

/// A row of minus infinity has weights of 0, where Softmax gives NaN. So that row is raised to 0 before, and scaled to
/// 0 after. Both steps keep a NaN, and are several times as fast as a Where.
Ssas safe_softmax(const Step& s) {
  if (s.shape().empty()) return declined();
  Function& f = s.f;
  const Expr x = s.self();
  const int64_t dim = wrap_dim(s.arg<int64_t>("dim"), x.rank());
  const Expr largest = f.op("ReduceMax", {x, f.constant_list({dim})}, x.dtype, with_size(x.shape, dim, 1));
  const Expr is_masked = largest.is(-HUGE_VAL);
  const Expr raised = x(Basic::maximum, f.expand(is_masked.pick(0, largest.of(-HUGE_VAL)), x.shape));
  return {f.map("Softmax", {raised}, {{"axis", dim}}) * f.expand((~is_masked).to(x.dtype), x.shape)};
}

}  // namespace

void add_activations(Table& table) {
  const auto add_plain = [&](std::string_view op, std::string_view type, const Attributes& attributes = {}) {
    add_layer(table, op, type, [=](const Step& s) {
      return s.dtype() == DType::float64 && type != "Relu" ? declined() : Ssas{s.f.map(type, {s.self()}, attributes)};
    });
  };
  add_plain("relu", "Relu");
  add_plain("hardswish", "HardSwish");
  add_plain("hardsigmoid", "HardSigmoid", {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  add_layer(table, "gelu", "Gelu", gelu);
  add_layer(table, "leaky_relu", "LeakyRelu", leaky_relu);
  add_layer(table, "clamp", "Clip", clamp);
  add_layer(table, "hardtanh", "Clip",
            [](const Step& s) { return clip(s, s.arg<Scalar>("min_val"), s.arg<Scalar>("max_val")); });
  add_layer(table, "_softmax", "Softmax", [](const Step& s) { return softmax(s, "Softmax"); });
  add_layer(table, "_log_softmax", "LogSoftmax", [](const Step& s) { return softmax(s, "LogSoftmax"); });
  add_layer(table, "_safe_softmax", "Softmax", safe_softmax);
}

}  // namespace primref::onnx
