// The elementwise ops and the factories, in terms of `Basic` ops.
#include "arithmetic.h"
#include "table.h"

namespace primref::emit {
namespace {

Ssa direct(const SharedStep& s, Basic op) { return s.f.basic(op, s.operands(), s.dtype()); }

Ssa divide(const SharedStep& s) {
  const bool is_decisive = s.f.sensitivity().is_decisive(s.result());
  // XLA makes one kernel of a normalization only if its means are plain.
  if (!is_decisive && s.f.sensitivity().is_statistic(s.result())) return direct(s, Basic::divide);
  return quotient(s.self(), s.operand("other"), is_decisive);
}

/// On the negative real axis, the sign of the zero picks the root. XLA ignores it.
Ssa complex_root(const Expr& z) {
  const DType part = real_dtype(z.dtype);
  const auto part_of = [&](Basic which, const Ssa& whole) { return z.of(z.f->basic(which, whole, part)); };
  const Expr root = z(Basic::sqrt);
  const Expr height = part_of(Basic::imaginary, root)(Basic::abs);
  const Expr is_below = part_of(Basic::imaginary, z).bits_as(part == DType::float32 ? DType::int32 : DType::int64) < 0;
  return z.f->basic(Basic::complex, {part_of(Basic::real, root), is_below.pick(height(Basic::negate), height)},
                    z.dtype);
}

Ssa square_root(const SharedStep& s) {
  if (is_complex(s.dtype())) return complex_root(s.self());
  // A GPU's root of a float32 square need not be the whole number.
  const bool widens = s.dtype() == DType::float32 && s.f.sensitivity().is_decisive(s.result());
  return s.self().to(widens ? DType::float64 : s.dtype())(Basic::sqrt).to(s.dtype());
}

Ssa floored_remainder(const SharedStep& s) {
  const Expr divisor = s.operand("other");
  const Expr rest = s.self()(Basic::remainder, divisor);
  if (s.dtype() == DType::uint8) return rest;
  return (((rest < 0) ^ (divisor < 0)) & rest.is_not(0)).pick(rest + divisor, rest);
}

Ssa power(const SharedStep& s) {
  Ssa plain = direct(s, Basic::power);
  if (!is_complex(s.dtype())) return plain;
  // To the power 0, PyTorch gives 1, or NaN where the logarithm of the base is not finite.
  const Expr exponent = s.operand("exponent");
  const Expr by_logarithm = (exponent * s.self()(Basic::log))(Basic::exp);
  // XLA takes 0 to a power that is not real for NaN.
  const Expr vanishes = s.self().is(0) & (exponent.of(s.f.basic(Basic::real, exponent, real_dtype(s.dtype()))) > 0);
  return vanishes.pick(0, exponent.is(0).pick(by_logarithm, plain));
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
           {"add.Tensor", add}, {"sub.Tensor", subtract}, {"mul.Tensor", multiply}, {"div.Tensor_mode", Basic::divide},
           {"bitwise_and.Tensor", bit_and}, {"bitwise_or.Tensor", bit_or}, {"bitwise_xor.Tensor", bit_xor},
           {"bitwise_not", bit_not}, {"neg", negate}, {"floor", floor}, {"exp", exp}, {"expm1", expm1}, {"log", log},
           {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tanh", tanh}, {"atan2", atan2}, {"where.self", select},
           {"eq.Tensor", eq}, {"ne.Tensor", ne}, {"lt.Tensor", lt}, {"le.Tensor", le}, {"gt.Tensor", gt},
           {"ge.Tensor", ge}})
    table.add(op, as(twin));
  // clang-format on
  table.add("maximum", [](const SharedStep& s) { return combined(Combine::maximum, s.self(), s.operand("other")); });
  table.add("minimum", [](const SharedStep& s) { return combined(Combine::minimum, s.self(), s.operand("other")); });
  table.add("abs", [](const SharedStep& s) { return s.dtype() == DType::uint8 ? s.self() : direct(s, abs); });
  table.add("div.Tensor", emit::divide);
  table.add("sqrt", square_root);
  table.add("remainder.Tensor", floored_remainder);
  table.add("pow.Tensor_Tensor", emit::power);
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
