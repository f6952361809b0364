// The ops that PT2E quantization leaves. They differ in whether they round before or after they add the zero point.
#include "families.h"
#include "levels.h"

namespace primref {
namespace {

Term in_single_precision(const Term& input) {
  if (accumulator(input.dtype()) != DType::float32) fail("input {} must be float32, float16 or bfloat16", input);
  return input.wide();
}

/// A number, or a tensor of one element without its dims.
Value as_number(Builder& b, const Value& given) {
  const auto* tensor = given.get_if<Tensor>();
  return tensor != nullptr ? reshape(b, *tensor, {}) : given;
}

void require_stored_as(const Tensor& input, DType dtype) {
  if (input.dtype() != dtype) fail("input is {}, but dtype says {}", input, dtype);
}

Tensor quantize_per_tensor(Call& call, Builder& b, const Term& input, const Value& scale, const Value& zero_point) {
  const auto dtype = call.arg<DType>(5);
  const Levels levels(call, dtype);
  if (scale.get_if<Scalar>() != nullptr && unpack<double>(scale) == 0) fail("scale must not be 0");
  const Value inverse = scale.get_if<Scalar>() != nullptr
                            ? Value(1 / unpack<double>(scale))
                            : Value((1 / input.of(reshape(b, scale.tensor(), {})).wide()).to(DType::float32));
  return levels.clamped((in_single_precision(input) * inverse)("round") + as_number(b, zero_point)).to(dtype);
}

Tensor dequantize_per_tensor(Call& call, Builder& b, const Term& input, const Value& scale, const Value& zero_point) {
  require_stored_as(input, call.arg<DType>(5));
  const DType dtype = argument_or(call, "out_dtype", DType::float32);
  return ((input.to(dtype) - as_number(b, zero_point)) * as_number(b, scale)).to(dtype);
}

Term along_axis(const Term& parameter, const Tensor& input, int64_t axis) {
  return parameter.reshaped(with_size(Shape(input.rank(), 1), wrap_dim(axis, input), parameter.size(0)));
}

Tensor quantize_per_channel(Call& call, const Term& input, const Term& scales, const Term& zero_points, int64_t axis) {
  const auto dtype = call.arg<DType>(6);
  const Term steps = (in_single_precision(input) * (1 / along_axis(scales, input, axis)))("round");
  return Levels(call, dtype).clamped(steps + along_axis(zero_points, input, axis)).to(dtype);
}

Term dequantized(const Term& input, const Term& scales, const Term& zero_points, DType dtype) {
  return ((zero_points ? input - zero_points : input) * scales).to(dtype);
}

Tensor dequantize_per_channel(Call& call, const Term& input, const Term& scales, const Term& zero_points,
                              int64_t axis) {
  require_stored_as(input, call.arg<DType>(6));
  return dequantized(input, along_axis(scales, input, axis),
                     zero_points ? along_axis(zero_points, input, axis) : zero_points,
                     argument_or(call, "out_dtype", DType::float32));
}

Term rounded_last(const Call& call, const Term& input, const Term& scales, const Term& zero_points) {
  const auto dtype = call.arg<DType>(5);
  return Levels(call, dtype).clamped((input * (1 / scales) + zero_points)("round")).to(dtype);
}

Tensor quantize_per_token(Call& call, Builder& b, const Term& input, const Term& scales, const Term& zero_points) {
  const Size tokens = product(without_dim(input.shape(), input.rank() - 1));
  require(b, scales.numel() == tokens && zero_points.numel() == tokens,
          "{} and {} must have an element for each row of {}", scales, zero_points, input);
  return rounded_last(call, input, scales, zero_points);
}

/// A row for each group.
Term groups_of(const Term& input, const Tensor& scales, int64_t group_size) {
  if (group_size <= 1 || input.rank() != 2)
    fail("{} must be a matrix, and group_size above 1, not {}", input, group_size);
  const Size width = same(scales.size(scales.rank() - 1), 1) ? min(input.size(1), group_size) : group_size;
  require(*input.b, width > 0 && mod(input.size(1), max(width, 1)) == 0, "groups of {} do not divide the rows of {}",
          width, input);
  return input.reshaped({floor_div(input.numel(), width), width});
}

Term as_column(const Term& x) { return x ? x.reshaped({x.numel(), 1}) : x; }

Tensor quantize_per_group(Call& call, Builder& b, const Term& input, const Term& scales, const Term& zero_points) {
  const Term groups = groups_of(input, scales, call.arg<int64_t>(6));
  require(b, groups.is(groups), "quantize_per_channel_group: input holds a NaN");
  return rounded_last(call, groups, as_column(scales), as_column(zero_points)).reshaped(input.shape());
}

Tensor dequantize_per_group(Call& call, const Term& input, const Term& scales, const Term& zero_points) {
  const Term groups = groups_of(input, scales, call.arg<int64_t>(6));
  return dequantized(groups, as_column(scales), as_column(zero_points), call.arg<DType>(7)).reshaped(input.shape());
}

template <bool kSymmetric>
Tensors choose_for_tensor(Call& call, Builder& b, const Term& input, int64_t least, int64_t most, double eps,
                          DType dtype) {
  in_single_precision(input);
  if (least > 0 || most < 0 || least >= most) fail("the levels from {} to {} must take in 0 and another", least, most);
  const double span = Levels(call, dtype).span();
  const auto [low, high] = range_with_zero(input, {}, false);
  const Term scale =
      (kSymmetric ? high("maximum", -low) / (span / 2) : (high - low) / span).wide().reshaped(Size(1))("clamp", eps);
  const Tensor zero_point =
      kSymmetric ? full(b, Size(1), dtype == DType::uint8 ? 128 : 0, DType::int64)
                 : (-(low / scale)("round").to(DType::int32) + least)("clamp", least, most).to(DType::int64);
  return {scale.to(DType::float64), zero_point};
}

Tensors choose_for_tokens(const Term& input, DType dtype) {
  if (dtype != DType::int8) fail("dtype is {}, but must be int8", dtype);
  const Term largest = input("abs")("amax", Ints{-1}, true);
  const Term scales = (input.dtype() == DType::float16 ? largest.wide() : largest)("clamp", 1e-5) / INT8_MAX;
  return {scales, scales("zeros_like")};
}

Tensors choose_asymmetric_for_tokens(const Term& input) {
  const auto [low, high] = range_with_zero(input, {-1}, true);
  const Term scale = ((high - low) / 255.0)("clamp", 0x1p-23);
  const Term from_low = low / scale;
  const Term from_high = high / scale;
  const Term zero_point =
      ((from_low + INT8_MIN) + (from_high + INT8_MAX) > 0).pick(INT8_MIN - from_low, INT8_MAX - from_high);
  return {scale.to(DType::float64), zero_point("clamp", INT8_MIN, INT8_MAX)("round").to(DType::int64)};
}

}  // namespace

void define_decomposed(Registry& ops) {
  const auto add = [&](std::initializer_list<std::string_view> names, const std::string& doc, const Stage& rule) {
    for (const std::string_view name : names)
      add_declared(ops, fmt::format("quantized_decomposed::{}", name), doc, rule);
  };
  add({"quantize_per_tensor", "quantize_per_tensor.tensor", "quantize_per_tensor.tensor2"},
      "`round(input / scale) + zero_point`, clamped.", quantize_per_tensor);
  add({"dequantize_per_tensor", "dequantize_per_tensor.tensor", "dequantize_per_tensor.tensor2"},
      "`(input - zero_point) * scale`.", dequantize_per_tensor);
  add({"quantize_per_channel"}, "Quantizes with a scale for each position of an axis.", quantize_per_channel);
  add({"dequantize_per_channel"}, "Dequantizes with a scale for each position of an axis.", dequantize_per_channel);
  add({"quantize_per_token"}, "Quantizes with a scale for each row.", quantize_per_token);
  add({"dequantize_per_token"}, "Dequantizes with a scale for each row.",
      [](Call& call, const Term& input, const Term& scales, const Term& zero_points) {
        return dequantized(input, scales, zero_points, call.arg<DType>(6));
      });
  add({"quantize_per_channel_group"}, "Quantizes with a scale for each group within a row.", quantize_per_group);
  add({"dequantize_per_channel_group"}, "Dequantizes with a scale for each group within a row.", dequantize_per_group);
  add({"choose_qparams.tensor"}, "The scale and the zero point that cover a tensor's range.", choose_for_tensor<false>);
  add({"choose_qparams_symmetric.tensor"}, "The scale that covers a tensor's range around 0.", choose_for_tensor<true>);
  add({"choose_qparams_per_token"}, "The scale that covers each row's range around 0.", choose_for_tokens);
  add({"choose_qparams_per_token_asymmetric", "_choose_qparams_per_token_asymmetric_impl"},
      "The scale and the zero point that cover each row's range in int8.", choose_asymmetric_for_tokens);
}

}  // namespace primref
