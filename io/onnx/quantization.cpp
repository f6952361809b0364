// The ops that PT2E quantization leaves, as QuantizeLinear and DequantizeLinear. A runtime finds these around a layer,
// and runs that on integers.
#include <primref/core/elements.h>
#include <primref/meta/dims.h>

#include <cmath>

#include "emit/entry_point.h"
#include "formats.h"
#include "table.h"

namespace primref::onnx {
namespace {

/// A number, or the elements of a weight. Nothing for a tensor that is not known before a run.
std::optional<std::vector<Scalar>> known_values(const Step& s, std::string_view parameter) {
  if (const auto* number = s.given(parameter).get_if<Scalar>())
    return number->is_concrete() ? std::optional(std::vector{*number}) : std::nullopt;
  const Input* weight = s.f.weight_of(s.operand(parameter));
  if (weight == nullptr || !has_data(*weight)) return std::nullopt;
  const Tensor& declared = weight->value.tensor();
  const Tensor flat(declared.dtype(), {declared.numel()}, {1}, 0,
                    std::make_shared<Storage>(emit::packed_weights(*weight)));
  const Elements elements(flat);
  std::vector<Scalar> values;
  for (int64_t i = 0; i < declared.numel().value(); ++i) values.push_back(elements.scalar(i));
  return values;
}

/// The scales and the zero points, as the operators' inputs. Empty if ONNX cannot hold them.
Ssas parameters_of(const Step& s, DType levels) {
  const bool is_per_channel = s.has("axis");
  const auto scales = known_values(s, is_per_channel ? "scales" : "scale");
  if (!scales) return {};
  const std::string_view zero_name = is_per_channel ? "zero_points" : "zero_point";
  const auto zeros = s.given(zero_name).is_none() ? std::vector<Scalar>(scales->size(), 0) : known_values(s, zero_name);
  const Shape shape = is_per_channel ? Shape{s.shape()[wrap_dim(s.arg<int64_t>("axis"), s.self().rank())]} : Shape();
  if (!zeros || zeros->size() != scales->size() || !same(product(shape), std::ssize(*scales))) return {};
  const bool must_be_zero = levels == DType::int32 || s.f.has(OnnxDefect::zero_points);
  const auto fits = [&](const Scalar& zero) {
    return zero.integer() != nullptr && zero.as<int64_t>() >= integer_range(levels).low &&
           zero.as<int64_t>() <= integer_range(levels).high && (!must_be_zero || zero.equals(0));
  };
  const auto is_usual = [](const Scalar& scale) { return std::isnormal(static_cast<float>(scale.as<double>())); };
  if (!llvm::all_of(*zeros, fits) || !llvm::all_of(*scales, is_usual)) return {};
  // ONNX Runtime rewrites the zero points of each weight, and fails if two weights share theirs.
  return {s.f.own_constant(DType::float32, shape, *scales), s.f.own_constant(levels, shape, *zeros)};
}

Ssa convert_linearly(const Step& s, std::string_view type, DType levels) {
  const bool takes_levels = s.f.working_dtype("DequantizeLinear", levels) == levels;
  const Ssas parameters = takes_levels && !same(product(s.shape()), 0) ? parameters_of(s, levels) : Ssas();
  if (parameters.empty()) return {};
  Attributes attributes;
  if (s.has("axis")) attributes.push_back({"axis", wrap_dim(s.arg<int64_t>("axis"), s.self().rank())});
  return s.f.op(type, {s.self(), parameters.front(), parameters.back()}, s.dtype(), s.shape(), attributes);
}

Ssa quantize(const Step& s) {
  if (s.self().dtype != DType::float32 || size_of(s.dtype()) != 1 || !s.f.takes("QuantizeLinear", DType::float32))
    return {};
  Ssa levels = convert_linearly(s, "QuantizeLinear", s.dtype());
  const auto least = s.arg<int64_t>("quant_min");
  const auto most = s.arg<int64_t>("quant_max");
  if (!levels || (least == integer_range(s.dtype()).low && most == integer_range(s.dtype()).high)) return levels;
  if (!s.f.takes("Clip", s.dtype())) return {};
  return s.f.map("Clip", {levels, s.f.constant(least, s.dtype()), s.f.constant(most, s.dtype())});
}

Ssa dequantize(const Step& s) {
  Ssa floats = s.dtype() == DType::float32 ? convert_linearly(s, "DequantizeLinear", s.self().dtype) : Ssa();
  s.f.dequantized.insert(floats.id);
  return floats;
}

}  // namespace

void add_quantization(Table& table) {
  for (const char* granularity : {"tensor", "channel"}) {
    table.add(fmt::format("quantized_decomposed.quantize_per_{}.default", granularity), quantize);
    table.add(fmt::format("quantized_decomposed.dequantize_per_{}.default", granularity), dequantize);
  }
}

}  // namespace primref::onnx
