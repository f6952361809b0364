// `atan2`, which ONNX lacks, and the float64 functions that a runtime lacks or gets wrong.
#include <cmath>
#include <numbers>

#include "table.h"

namespace primref::onnx {
namespace {

using std::numbers::pi;

/// For `t` in [0, 1]. Above tan(pi / 8) it is moved down by pi / 4, and there Taylor's series needs 22 terms for
/// float64.
Expr arctangent(Function& f, const Expr& t) {
  if (f.takes("Atan", t.dtype)) return f.elementwise("Atan", t, t.dtype);
  constexpr int kTerms = 22;
  const Expr is_far = t > std::numbers::sqrt2 - 1;
  const Expr near = is_far.pick((t - 1)(Basic::divide, t + 1), t);
  const Expr square = near * near;
  Expr tail = t.of(0);
  for (int term = kTerms; term > 0; --term) tail = (tail + (term % 2 == 0 ? 1.0 : -1.0) / (2 * term + 1)) * square;
  return near + near * tail + is_far.to(t.dtype) * (pi / 4);
}

/// Also for -0, whose reciprocal is negative.
Expr has_minus_sign(const Expr& x) { return (x < 0) | (x.of(1)(Basic::divide, x) < 0); }

Ssa angle(const Step& s) {
  const Expr y = s.self().to(accumulator(s.dtype()));
  const Expr x = s.operand("other").to(y.dtype);
  const Expr height = y(Basic::abs);
  const Expr width = x(Basic::abs);
  const Expr larger = height(Basic::maximum, width);
  // Two zeros have the ratio 0, and two infinities the ratio 1.
  const Expr ratio =
      height.is(width).pick((larger > 0).to(y.dtype), height(Basic::minimum, width)(Basic::divide, larger));
  const Expr in_octant = arctangent(s.f, ratio);
  const Expr in_quadrant = (height > width).pick(y.of(pi / 2) - in_octant, in_octant);
  const Expr in_half = has_minus_sign(x).pick(y.of(pi) - in_quadrant, in_quadrant);
  return (in_half * has_minus_sign(y).pick(-1, y.of(1))).to(s.dtype());
}

/// Subtracts the nearest multiple of pi / 2 in three parts, by Cody and Waite's method. The parts' products with a
/// count below 2^20 are exact. A larger argument is left to the runtime.
Ssa sine(const Step& s, Basic function) {
  const Expr x = s.self();
  if (x.dtype != DType::float64 || !s.f.has(OnnxDefect::float64_sine)) return x(function);
  const Expr turns = (x * (2 / pi))(Basic::round_to_even);
  Expr rest = x;
  for (const double part : {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69}) rest = rest - turns * part;
  const Expr quarters = turns + (function == Basic::cos ? 1 : 0);
  const Expr quadrant = quarters - (quarters * 0.25)(Basic::floor)*4;
  const Expr unsigned_value = (quadrant.is(1) | quadrant.is(3)).pick(rest(Basic::cos), rest(Basic::sin));
  const Expr is_reduced = (turns(Basic::abs) < 0x1p20) & turns.is_not(0);
  return is_reduced.pick(unsigned_value * (quadrant >= 2).pick(-1, x.of(1)), x(function));
}

}  // namespace

void add_trigonometry(Table& table) {
  table.add("atan2", angle);
  table.add("sin", [](const Step& s) { return sine(s, Basic::sin); });
  table.add("cos", [](const Step& s) { return sine(s, Basic::cos); });
}

}  // namespace primref::onnx
