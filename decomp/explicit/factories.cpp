// Conversions, and the ops that make a tensor from numbers alone.
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "lower/operands.h"
#include "records.h"

namespace primref {
namespace {

Results restate_copy(ExplicitBuilder& b, const Call& call) {
  Tensor value = call.args[call.op.copied_argument()].tensor();
  const DType dtype = call.result().dtype();
  const auto number = constant_in(b, value);
  if (value.dtype() != dtype) {
    value = number && has_arithmetic(dtype) ? full(b, value.shape(), number->cast_to(dtype), dtype)
                                            : b.emit_one(aten().to_copy, {value, dtype});
  }
  return {b.stretched(value, call.result().shape())};
}

Results restate_full(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = call.result();
  const auto value = call.arg<Scalar>("fill_value");
  if (!value.is_concrete()) return {b.stretched(b.emit_one(call.op, {Shape(), value, result.dtype()}), result.shape())};
  const Scalar stored = has_arithmetic(result.dtype()) ? value.cast_to(result.dtype()) : value;
  return b.emit(call.op, {result.shape(), stored, result.dtype()});
}

/// Emits an `arange` that only counts from 0, and applies start and step by arithmetic, in float64 for floats as in
/// PyTorch.
Results restate_arange(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = call.result();
  const auto start = call.arg<Scalar>("start");
  const auto step = call.arg<Scalar>("step");
  const DType dtype = result.dtype();
  const DType widest_integer = b.target.holds(DType::int64) ? DType::int64 : DType::int32;
  const DType widest_float = b.target.holds(DType::float64) ? DType::float64 : DType::float32;
  const bool is_index = dtype == DType::int32 || dtype == DType::int64;
  Tensor values = b.emit_one(call.op, {0, result.numel(), 1, is_index ? dtype : b.position_dtype(result.numel())});
  if (start.equals(0) && step.equals(1)) return {cast(b, values, dtype)};
  const bool is_whole = is_exact(dtype) || std::max(start.category(), step.category()) <= Category::integer;
  const DType wide = is_index ? dtype : is_whole ? widest_integer : widest_float;
  values = cast(b, values, wide);
  if (!step.equals(1)) values = mul(b, values, number_as_tensor(b, step, wide, b.target));
  if (!start.equals(0)) values = add(b, values, number_as_tensor(b, start, wide, b.target));
  return {cast(b, values, dtype)};
}

Results restate_draw(ExplicitBuilder& b, const Call& call) {
  return b.emit(call.op, {call.result().shape(), call.result().dtype()});
}

Flaw flaw_in_arange(const Node& node, const Target& /*target*/) {
  const bool counts = node.arg<Scalar>("start").equals(0) && node.arg<Scalar>("step").equals(1);
  return counts ? "" : "it does not count from 0 in steps of 1";
}

Results pad_arange(Padded& p) { return {arange(p.b, p.b.padded(p.result().size(0)), p.result().dtype())}; }

Results pad_factory(Padded& p) {
  const Size* value = p.node.named("fill_value").expression_if();
  if (value != nullptr && p.b.depends_on_data(*value))
    return {cast(p.b, p.b.value_of(p.node.arg<Scalar>("fill_value")), p.result().dtype())};
  p.args[0] = p.b.padded(p.result().shape());
  return p.run();
}

Args two_draws() { return {Ints{2}, DType::float32}; }

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"_to_copy",
      "Converts to `dtype`. To a bool: whether it is not 0. To an integer: an integer wraps, and a float is cut towards "
      "zero, with any result if that does not fit. To a float: the nearest, ties to even. A complex number first loses "
      "its imaginary part, unless it becomes a bool or stays complex.",
      [] { return Args{floats({1.9, -1.9}), DType::int32}; }}, {restate_copy, nullptr, pad_as_it_is}, "clone copy"},
    {{"full",
      "A tensor of the shape `size`, with `fill_value` in each element. A symbolic value comes only with no dims, and is "
      "converted as by `_to_copy`.", [] { return Args{Ints{2}, 7, DType::int32}; }},
     {restate_full, nullptr, pad_factory}},
    {{"arange.start_step", "0, 1 and so on below `end`, in int32 or int64. `start` is always 0, and `step` 1.",
      [] { return Args{0, 3, 1, DType::int32}; }}, {restate_arange, flaw_in_arange, pad_arange}},
    {{"rand", "Independent uniform draws from [0, 1). Each part of a complex number is one.", two_draws},
     {restate_draw, nullptr, pad_factory}},
    {{"randn", "Independent normal draws with mean 0 and variance 1. Each part of a complex number has half of that.", two_draws},
     {restate_draw, nullptr, pad_factory}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> factory_records() { return kRecords; }

}  // namespace primref
