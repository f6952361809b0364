// Normalizations. Their epsilon is a float32 attribute, so those in float64 are left to their rules.
#include <primref/meta/dims.h>

#include <cfloat>

#include "table.h"

namespace primref::onnx {
namespace {

/// One call, with all its operands in one dtype.
struct Norm {
  explicit Norm(const Step& step) : s(step), dtype(s.dtype()) {
    for (const Ssa& operand : s.operands()) {
      if (operand.dtype != s.dtype()) dtype = DType::float32;
    }
  }

  Expr input() const { return s.self().to(dtype); }
  /// An operand in that shape. One that the call leaves out is filled with a number.
  Ssa parameter(std::string_view name, Sizes shape, const Scalar& otherwise) const {
    const Ssa given = s.optional_operand(name);
    return given ? s.f.reshape(s.f.convert(given, dtype), shape) : s.f.filled(otherwise, dtype, shape);
  }
  Attribute epsilon() const {
    return {"epsilon", static_cast<float>(s.arg<std::optional<double>>("eps").value_or(FLT_EPSILON))};
  }
  Sizes normalized_shape() const { return Sizes(s.shape()).take_back(s.arg<Ints>("normalized_shape").size()); }
  Attribute axis() const { return {"axis", -std::ssize(normalized_shape())}; }

  const Step& s;
  DType dtype;
};

Ssa layer_norm(const Norm& n) {
  const Sizes shape = n.normalized_shape();
  Ssas inputs{n.input(), n.parameter("weight", shape, 1)};
  if (n.s.optional_operand("bias")) inputs.push_back(n.parameter("bias", shape, 0));
  return n.s.f.map("LayerNormalization", inputs, {n.axis(), n.epsilon()});
}

Ssa rms_norm(const Norm& n) {
  return n.s.f.map("RMSNormalization", {n.input(), n.parameter("weight", n.normalized_shape(), 1)},
                   {n.axis(), n.epsilon()});
}

Ssa batch_norm(const Norm& n) {
  if (n.s.has("training") && n.s.arg<bool>("training")) return {};
  const Size channels = n.s.shape()[1];
  return n.s.f.map("BatchNormalization",
                   {n.input(), n.parameter("weight", channels, 1), n.parameter("bias", channels, 0),
                    n.parameter("running_mean", channels, 0), n.parameter("running_var", channels, 1)},
                   {n.epsilon()});
}

/// Each group is one channel of an InstanceNormalization. ONNX's GroupNormalization changed its meaning at opset 21.
Ssa normalized_groups(const Norm& n, const Size& groups) {
  Function& f = n.s.f;
  const Shape& shape = n.s.shape();
  const DType dtype = DType::float32;
  const Shape grouped{shape[0], groups, floor_div(shape[1], groups) * product(Sizes(shape).drop_front(2))};
  const Ssa normalized = f.map(
      "InstanceNormalization",
      {f.reshape(n.input().to(dtype), grouped), f.filled(1, dtype, groups), f.filled(0, dtype, groups)}, {n.epsilon()});
  Expr result(f, f.reshape(normalized, shape));
  for (const auto& [name, how] : {std::pair{"weight", Basic::multiply}, {"bias", Basic::add}}) {
    if (n.s.optional_operand(name))
      result = result(how, f.broadcast(f.convert(n.parameter(name, shape[1], 0), dtype), shape, {1}));
  }
  return result;
}

Ssa group_norm(const Norm& n) { return normalized_groups(n, n.s.arg<int64_t>("group")); }

Ssa instance_norm(const Norm& n) {
  if (!n.s.arg<bool>("use_input_stats") || n.s.optional_operand("running_mean") || n.s.shape().size() < 3) return {};
  const Size channels = n.s.shape()[1];
  return n.s.f.map("InstanceNormalization",
                   {n.input(), n.parameter("weight", channels, 1), n.parameter("bias", channels, 0)}, {n.epsilon()});
}

/// The statistics that some ops also give come from their rules, and are removed if nothing reads them.
void add_norm(Table& table, std::string_view op, std::string_view type, Ssa (*normalize)(const Norm&)) {
  add_layer(table, op, type, [normalize](const Step& s) {
    const Ssa normalized = s.dtype() == DType::float64 ? Ssa() : normalize(Norm(s));
    if (!normalized) return declined();
    Ssas results = s.node.results.size() > 1 ? s.f.by_rule(s.node) : Ssas(1);
    results.front() = s.f.convert(normalized, s.dtype());
    return results;
  });
}

}  // namespace

void add_norms(Table& table) {
  for (const char* op : {"layer_norm", "native_layer_norm"}) add_norm(table, op, "LayerNormalization", layer_norm);
  for (const char* op : {"batch_norm", "_native_batch_norm_legit_no_training"})
    add_norm(table, op, "BatchNormalization", batch_norm);
  add_norm(table, "native_group_norm", "InstanceNormalization", group_norm);
  add_norm(table, "instance_norm", "InstanceNormalization", instance_norm);
  add_norm(table, "rms_norm", "RMSNormalization", rms_norm);
}

}  // namespace primref::onnx
