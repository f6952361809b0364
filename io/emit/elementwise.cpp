// The elementwise ops and the factories, in terms of `Basic` ops.
#include "arithmetic.h"
#include "table.h"

namespace primref::emit {
namespace {

Ssa direct(const SharedStep& s, Basic op) { return s.f.basic(op, s.operands(), s.dtype()); }

Ssa floored_remainder(const SharedStep& s) {
  const Expr divisor = s.operand("other");
  const Expr rest = s.self()(Basic::remainder, divisor);
  if (s.dtype() == DType::uint8) return rest;
  return (((rest < 0) ^ (divisor < 0)) & rest.is_not(0)).pick(rest + divisor, rest);
}

/// A count outside the width moves every bit out.
Ssa shift(const SharedStep& s, bool to_left) {
  const Expr count = s.operand("other");
  const int64_t last = 8 * size_of(s.dtype()) - 1;
  const Expr is_inside = (count >= 0) & (count <= last);
  const Expr legal = is_inside.pick(count, last);
  if (!to_left && s.dtype() != DType::uint8) return s.self()(Basic::shift_right_arithmetic, legal);
  return is_inside.pick(to_left ? s.self() << legal : s.self() >> legal, 0);
}

Ssa full(const SharedStep& s) {
  const auto value = s.arg<Scalar>("fill_value");
  return value.is_concrete() ? s.f.filled(value, s.dtype(), s.shape()) : s.f.convert(s.f.number(value), s.dtype());
}

using Twins = std::initializer_list<std::pair<const char*, Basic>>;

}  // namespace

void add_elementwise(SharedTable& table) {
  using enum Basic;
  const auto as = [](Basic op) { return [op](const SharedStep& s) { return direct(s, op); }; };
  // clang-format off
  for (const auto& [op, twin] : Twins{
           {"add.Tensor", add}, {"sub.Tensor", subtract}, {"mul.Tensor", multiply}, {"div.Tensor_mode", divide},
           {"bitwise_and.Tensor", bit_and}, {"bitwise_or.Tensor", bit_or}, {"bitwise_xor.Tensor", bit_xor},
           {"bitwise_not", bit_not}, {"neg", negate}, {"floor", floor}, {"exp", exp}, {"expm1", expm1}, {"log", log},
           {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tanh", tanh}, {"atan2", atan2}, {"where.self", select},
           {"eq.Tensor", eq}, {"ne.Tensor", ne}, {"lt.Tensor", lt}, {"le.Tensor", le}, {"gt.Tensor", gt},
           {"ge.Tensor", ge}, {"div.Tensor", divide}, {"sqrt", sqrt}, {"pow.Tensor_Tensor", power}})
    table.add(op, as(twin));
  // clang-format on
  table.add("maximum", [](const SharedStep& s) { return combined(Combine::maximum, s.self(), s.operand("other")); });
  table.add("minimum", [](const SharedStep& s) { return combined(Combine::minimum, s.self(), s.operand("other")); });
  table.add("abs", [](const SharedStep& s) { return s.dtype() == DType::uint8 ? s.self() : direct(s, abs); });
  table.add("remainder.Tensor", floored_remainder);
  table.add("_to_copy", [](const SharedStep& s) { return s.self().to(s.dtype()); });
  table.add("full", full);
  table.add("arange.start_step", [](const SharedStep& s) { return s.f.iota(s.dtype(), s.shape(), 0); });

  for (const auto& [op, twin] : Twins{{"rsqrt", rsqrt}, {"sigmoid", sigmoid}, {"ceil", ceil}, {"round", round_to_even}})
    table.add_own(op, as(twin), {.dtypes = {DType::float32, DType::float64}});
  for (const bool to_left : {true, false}) {
    const std::string name = to_left ? "bitwise_left_shift" : "bitwise_right_shift";
    for (const char* overload : {".Tensor", ".Tensor_Scalar"})
      table.add_own(name + overload, [to_left](const SharedStep& s) { return shift(s, to_left); });
  }
}

}  // namespace primref::emit
