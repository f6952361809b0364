// Keeps sizes in canonical form, and small.
#include <numeric>

#include "functions.h"
#include "proof.h"

namespace primref {
namespace {

using Kind = Size::Kind;

/// Nested divisions merge up to this divisor, so that no constant outgrows an int32.
constexpr int64_t kLargestDivisor = INT64_C(1) << 30;
/// A comparison is solved for the inside of an atom only if it is this shallow, since that takes a step a level.
constexpr int64_t kDeepestSolved = 12;

bool is_indicator(const Size& size) { return size.range().low == 0 && size.range().high == 1; }
bool is_min_or_max(const Size& size) { return size.kind() == Kind::min || size.kind() == Kind::max; }
bool is_small(int64_t value) { return value >= -kLargestDivisor && value <= kLargestDivisor; }

/// The atom, if the polynomial is just that plus a small constant.
const Size* shifted_atom(const Polynomial& size) {
  const Size* atom = size.only_atom();
  return atom != nullptr && size.terms.front().coefficient == 1 && is_small(size.constant) ? atom : nullptr;
}

/// The operands of a `min`, a `max` or a division, if the second is a small constant.
std::optional<std::pair<Size, int64_t>> with_constant(const Size& atom) {
  const llvm::ArrayRef<Size> operands = atom.operands();
  if (!is_min_or_max(atom) && atom.kind() != Kind::floor_div) return std::nullopt;
  if (!operands[1].is_concrete() || !is_small(operands[1].value())) return std::nullopt;
  return std::pair(operands[0], operands[1].value());
}

/// For a dividend without multiples of the divisor, which is above 1.
Size reduced_quotient(Polynomial dividend, int64_t divisor) {
  if (dividend.terms.empty()) return 0;
  if (dividend.terms.front().coefficient < 0) return -floor_div((-dividend + (divisor - 1)).to_size(), divisor);
  const int64_t common = std::gcd(dividend.content(), divisor);
  dividend.divide(common);
  divisor /= common;
  const Size* atom = shifted_atom(dividend);
  if (const auto parts = atom != nullptr && is_small(divisor) ? with_constant(*atom) : std::nullopt) {
    const auto& [inner, number] = *parts;
    if (atom->kind() == Kind::floor_div && number > 0 && is_small(number * divisor))
      return floor_div(inner + dividend.constant * number, number * divisor);
    // Division keeps the order, so a clamp can move outside, where it meets the next one.
    if (is_min_or_max(*atom) && depth_of(*atom) <= kDeepestSolved) {
      return Size::apply(atom->kind(), floor_div(inner + dividend.constant, divisor),
                         fold(Kind::floor_div, number + dividend.constant, divisor));
    }
  }
  return Expression::make(Kind::floor_div, {dividend.to_size(), divisor});
}

Size divide_by_number(Kind kind, const Size& a, int64_t divisor) {
  if (divisor == 0) fail("the size {} is divided by zero", a);
  if (is_extreme(divisor)) return Expression::make(kind, {a, divisor});
  if (divisor < 0) return kind == Kind::mod ? -mod(-a, -divisor) : floor_div(-a, -divisor);
  // (b*q + r) // b is q + r // b.
  Polynomial dividend(a);
  Polynomial whole(fold(Kind::floor_div, dividend.constant, divisor));
  Polynomial rest(fold(Kind::mod, dividend.constant, divisor));
  for (auto& term : dividend.terms) {
    const bool divides = term.coefficient % divisor == 0;
    if (divides) term.coefficient /= divisor;
    (divides ? whole : rest).add(std::move(term));
  }
  if (kind == Kind::floor_div) return (whole + reduced_quotient(std::move(rest), divisor)).to_size();
  const Size r = rest.to_size();
  const Size quotient = Expression::make(Kind::floor_div, {r, divisor});
  return quotient.is_concrete() ? r - quotient * divisor : Expression::make(Kind::mod, {r, divisor});
}

/// A divisor of 0 is an error, so what is cancelled here is not 0.
Size divide_by_size(Kind kind, const Size& a, const Size& b) {
  Polynomial dividend(a);
  Polynomial divisor(b);
  const int64_t scale = std::gcd(divisor.content(), is_extreme(divisor.constant) ? 1 : divisor.constant);
  Polynomial primitive = divisor;
  primitive.divide(scale);
  if (const auto quotient = exact_quotient(dividend, primitive)) {
    const Size part = Size::apply(kind, quotient->to_size(), scale);
    return kind == Kind::mod ? part * primitive.to_size() : part;
  }
  if (is_at_least(a, 0) && is_at_least(b, a, 1)) return kind == Kind::mod ? a : 0;
  for (const Size& factor : divisor.terms.back().factors) {
    const auto [x, x_rest] = dividend.split(factor);
    const auto [y, y_rest] = divisor.split(factor);
    if (!x_rest.is_zero() || !y_rest.is_zero()) continue;
    const Size part = Size::apply(kind, x.to_size(), y.to_size());
    return kind == Kind::mod ? part * factor : part;
  }
  return Expression::make(kind, {a, b});
}

/// Whether `kind` would pick `a` over `b` everywhere.
bool wins(Kind kind, const Size& a, const Size& b) { return kind == Kind::max ? is_at_least(a, b) : is_at_least(b, a); }

/// `a` without a branch that always loses to `b`: in `max(max(n, 0) - 2, 0)`, the inner 0 does not matter.
Size without_loser(Kind kind, const Size& a, const Size& b) {
  const Polynomial sum(a);
  for (const auto& [coefficient, factors] : sum.terms) {
    const Size& atom = factors.front();
    if (factors.size() != 1 || !is_min_or_max(atom) || (atom.kind() == kind) != (coefficient > 0)) continue;
    if (!is_small(coefficient) || !is_small(sum.constant) || llvm::any_of(atom.operands(), is_extreme)) break;
    const auto branch = [&, scale = coefficient](size_t i) {
      return combination(sum, 1, Polynomial(atom.operands()[i]) - atom, scale).to_size();
    };
    if (wins(kind, b, branch(1))) return branch(0);
    return wins(kind, b, branch(0)) ? branch(1) : a;
  }
  return a;
}

Size extreme(Kind kind, const Size& a, const Size& b) {
  if (wins(kind, a, b)) return a;
  if (wins(kind, b, a)) return b;
  Size x = without_loser(kind, a, b);
  Size y = without_loser(kind, b, x);
  if (!same(x, a) || !same(y, b)) {
    // Going on costs a step a level.
    if (std::max(depth_of(x), depth_of(y)) <= kDeepestSolved) return Size::apply(kind, x, y);
  }
  if (x.is_concrete() || (!y.is_concrete() && Expression::of(x).text < Expression::of(y).text)) std::swap(x, y);
  return Expression::make(kind, {x, y});
}

/// `difference >= 0` as a condition on what is inside its one atom: `n//2 >= 3` is `n >= 6`.
std::optional<Condition> solved(const Polynomial& difference) {
  const Size* atom = difference.only_atom();
  if (atom == nullptr || depth_of(*atom) > kDeepestSolved || !is_small(difference.constant)) return std::nullopt;
  const auto parts = with_constant(*atom);
  if (!parts) return std::nullopt;
  const auto& [inner, number] = *parts;
  const bool rises = difference.terms.front().coefficient > 0;
  // The condition is `atom >= least`, or its negation.
  const int64_t least = rises ? -difference.constant : difference.constant + 1;
  const bool divides = atom->kind() == Kind::floor_div;
  if (divides ? number <= 0 : (atom->kind() == Kind::max) == (number >= least)) return std::nullopt;
  const int64_t limit = divides ? least * number : least;
  return rises ? inner >= limit : inner <= limit - 1;
}

Size comparison(Kind kind, const Size& a, const Size& b) {
  if (kind == Kind::ge && is_at_least(a, b)) return 1;
  if (is_at_least(b, a, 1) || (kind != Kind::ge && is_at_least(a, b, 1))) return kind == Kind::ne ? 1 : 0;
  if (same(a, b)) return kind == Kind::ne ? 0 : 1;
  if (kind == Kind::ne && is_indicator(a) && !a.is_symbol() && same(b, 0)) return a;
  if (is_extreme(a) || is_extreme(b)) return Expression::make(kind, {a, b});
  Polynomial difference = Polynomial(a) - b;
  if (difference.terms.empty()) return fold(kind, difference.constant, 0);
  const int64_t common = difference.content();
  if (kind != Kind::ge && difference.constant % common != 0) return kind == Kind::ne ? 1 : 0;
  difference.divide(kind != Kind::ge && difference.terms.front().coefficient < 0 ? -common : common);
  if (const auto simpler = kind == Kind::ge ? solved(difference) : std::nullopt) return simpler->indicator();
  // Every term goes to the side on which it is positive.
  Polynomial left(std::max<int64_t>(difference.constant, 0));
  for (const auto& term : difference.terms) {
    if (term.coefficient > 0) left.add(term);
  }
  return Expression::make(kind, {left.to_size(), (left - difference).to_size()});
}

}  // namespace

Size Size::apply(Kind kind, const Size& a, const Size& b) {
  if (a.is_concrete() && b.is_concrete()) return fold(kind, a.value_, b.value_);
  switch (kind) {
    case Kind::sum:
      return same(a, 0) ? b : same(b, 0) ? a : (Polynomial(a) + b).to_size();
    case Kind::product:
      return same(a, 1) ? b : same(b, 1) ? a : (Polynomial(a) * b).to_size();
    case Kind::floor_div:
    case Kind::mod:
      return b.is_concrete() ? divide_by_number(kind, a, b.value_) : divide_by_size(kind, a, b);
    case Kind::min:
    case Kind::max:
      return extreme(kind, a, b);
    default:
      return comparison(kind, a, b);
  }
}

Size with_operands(const Size& size, llvm::ArrayRef<Size> operands) {
  if (size.kind() == Kind::call) return call_of(*Expression::of(size).function, operands);
  if (size.kind() == Kind::sum) {
    // All at once, so that a long sum stays one.
    Polynomial sum;
    for (const Size& operand : operands) sum.add(operand);
    return sum.to_size();
  }
  Size result = operands.front();
  for (const Size& operand : operands.drop_front()) result = Size::apply(size.kind(), result, operand);
  return result;
}

Condition negation(const Size& symbolic_indicator) {
  const llvm::ArrayRef<Size> operands = symbolic_indicator.operands();
  switch (symbolic_indicator.kind()) {
    case Kind::ge:
      if (is_extreme(operands[0]) || is_extreme(operands[1])) return symbolic_indicator == 0;
      return operands[1] >= operands[0] + 1;
    case Kind::eq:
      return Condition(Size::apply(Kind::ne, operands[0], operands[1]));
    case Kind::ne:
      return operands[0] == operands[1];
    default:
      return symbolic_indicator == 0;
  }
}

}  // namespace primref
