// Ops on the representation of floats.
#include <cmath>

#include "families.h"
#include "formula.h"

namespace primref {
namespace {

Term bits_of(const Term& x) {
  const int64_t size = size_of(x.dtype());
  return x("view.dtype", size == 8 ? DType::int64 : size == 4 ? DType::int32 : DType::int16);
}

/// The bits of a float count its steps from 0.
Tensor nextafter(const Result& out, const Term& self, const Term& other) {
  const Term x = self.to(out.dtype());
  const Term y = other.to(out.dtype());
  const Term from = x.is(0).pick((y < 0).pick(x.constant(-0.0), 0), x);
  const Term outwards = x.is(0) | (y > x).is(x > 0);
  const Term bits = bits_of(from);
  const Term moved = outwards.pick(bits + 1, bits - 1)("view.dtype", out.dtype());
  return (x("isnan") | y("isnan")).pick(x + y, x.is(y).pick(y, moved));
}

Tensors frexp_meta(const Tensor& self) {
  require_floats(self);
  return {preserving_result(self), Tensor::fresh(DType::int32, self.shape(), strides_like(self))};
}

Tensors frexp(const Term& self) {
  const Term x = self.wide();
  const bool is_double = x.dtype() == DType::float64;
  const int64_t unit = INT64_C(1) << (is_double ? 52 : 23);
  const int64_t bias = is_double ? 1022 : 126;
  constexpr int kLift = 60;  // Makes a subnormal number normal.
  const Term is_small = x("abs") < 1;
  const Term bits = bits_of(is_small.pick(x * std::ldexp(1.0, kLift), x));
  const Term exponent = (bits("div.Scalar_mode", unit, "floor") & (2 * bias + 3)) - bias;
  const Term mantissa = (bits - exponent * unit)("view.dtype", x.dtype());
  const Term is_regular = x("isfinite") & x.is_not(0);
  return {is_regular.pick(mantissa, x).to(self.dtype()),
          is_regular.pick(is_small.pick(exponent - kLift, exponent), 0).to(DType::int32)};
}

Tensor ldexp(Builder& b, const Term& self, const Term& other) {
  if (is_floating(self.dtype()) && other.dtype() == DType::boolean) fail("the exponent {} must be a number", other);
  if (!is_integer(other.dtype()) || !is_floating(self.dtype())) {
    const bool is_plain = is_exact(self.dtype()) || self.dtype() == DType::float32;
    return self * (is_plain ? b("pow.Scalar", {2.0, other}) : self.constant(2)("pow.Tensor_Tensor", other));
  }
  const Term x = self.wide();
  const auto power = [&](const Term& exponent) { return x.constant(2)("pow.Tensor_Tensor", exponent); };
  // In three steps, since a power can overflow where the product does not.
  const double most = 3 * (x.dtype() == DType::float64 ? 1000 : 120);
  const Term exponent = other.to(x.dtype())("clamp", -most, most);
  const Term third = exponent("div.Scalar_mode", 3, "trunc");
  const Term step = power(third);
  return (x * step * step * power(exponent - third * 2)).to(self.dtype());
}

}  // namespace

void define_bits(Registry& ops) {
  add_planned(
      ops, "signbit", "Whether the sign bit is set, as it is in -0.",
      [](Checker& m, const Value& self) { return kOrdering.plan(m, self); },
      [](const Term& self) { return (is_exact(self.dtype()) ? self : bits_of(self)) < 0; });
  const auto pair_of_floats = [](Checker& m, const Value& self, const Value& other) {
    return kFloats.plan(m, {self, other});
  };
  Op& neighbour =
      add_planned(ops, "nextafter", "The neighbouring float on the side of `other`.", pair_of_floats, nextafter);
  neighbour.depends_on_precision = true;
  add_in_place_form(ops, neighbour);
  add_planned(ops, "frexp.Tensor", "A mantissa of a size in [0.5, 1), and the power of 2 that makes it self.",
              frexp_meta, frexp);
  add_declared(ops, "ldexp.Tensor", "`self * 2 ** other`.", ldexp);
}

}  // namespace primref
