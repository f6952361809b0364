#include "proof.h"

namespace primref {
namespace {

using Kind = Size::Kind;

constexpr int kMostSteps = 24;
constexpr size_t kMostTerms = 32;

Fingerprint key_of(const Size& symbolic) { return Expression::of(symbolic).fingerprint; }

/// Most questions have the answer no, and one value shows that at once.
bool has_negative_sample(const Polynomial& size) {
  Samples total{static_cast<double>(size.constant), static_cast<double>(size.constant)};
  for (const auto& [coefficient, factors] : size.terms) {
    for (size_t i = 0; i < total.size(); ++i) {
      auto term = static_cast<double>(coefficient);
      for (const Size& factor : factors) term *= Expression::of(factor).samples[i];
      total[i] += term;
    }
  }
  return total[0] < 0 || total[1] < 0;
}

/// Deepest first, since a bound on one is in terms of shallower ones.
llvm::SmallVector<Size, 8> atoms_of(const Polynomial& size) {
  llvm::SmallVector<Size, 8> atoms;
  for (const auto& term : size.terms) {
    for (const Size& factor : term.factors) {
      if (llvm::any_of(atoms, [&](const Size& atom) { return same(atom, factor); })) continue;
      atoms.insert(llvm::find_if(atoms, [&](const Size& atom) { return depth_of(atom) < depth_of(factor); }), factor);
    }
  }
  return atoms;
}

}  // namespace

/// `weight * atom + rest >= 0`, where the weight has one sign throughout.
struct Prover::Goal {
  Size atom;
  Polynomial weight;
  Polynomial rest;
  /// Whether the weight is positive, so that a lower bound on the atom is needed.
  bool rises;
};

Prover::Prover(const SizeFacts* facts) {
  for (; facts != nullptr; facts = facts->outer_) {
    if (facts->tables_) tables_.push_back(facts->tables_.get());
  }
}

Interval Prover::range_of(const Size& atom) const {
  Interval range = atom.range();
  for (const Tables* tables : tables_) {
    const Interval known = tables->ranges.lookup(key_of(atom));
    range = {std::max(range.low, known.low), std::min(range.high, known.high)};
  }
  return range;
}

Interval Prover::range_of(const Polynomial& size) const {
  Interval total{size.constant, size.constant};
  for (const auto& [coefficient, factors] : size.terms) {
    Interval term{coefficient, coefficient};
    for (const Size& factor : factors) term = combined_range(Kind::product, term, range_of(factor));
    total = combined_range(Kind::sum, total, term);
  }
  return total;
}

bool Prover::is_nonnegative(const Polynomial& size) {
  steps_left_ = kMostSteps;
  used_.clear();
  try {
    return search(size);
  } catch (const Error&) {
    return false;  // A coefficient has overflowed.
  }
}

bool Prover::search(Polynomial size) {
  if (size.terms.empty()) return size.constant >= 0;
  if (steps_left_-- <= 0) return false;
  size.divide(size.content());
  const Interval range = range_of(size);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  for (const Tables* tables : tables_) {
    const auto least = tables->minima.find(size.fingerprint());
    if (least != tables->minima.end() && fold(Kind::sum, least->second, size.constant) >= 0) return true;
  }
  // A sample need not meet the facts, so with facts it shows nothing.
  if (size.terms.size() > kMostTerms || (tables_.empty() && has_negative_sample(size))) return false;
  for (const Size& atom : atoms_of(size)) {
    auto [weight, rest] = size.split(atom);
    const Interval sign = range_of(weight);
    if (sign.low < 0 && sign.high > 0) continue;
    const Goal goal{atom, std::move(weight), std::move(rest), sign.low >= 0};
    if (by_facts(goal) || by_form(goal)) return true;
    const int64_t end = goal.rises ? range_of(atom).low : range_of(atom).high;
    if (!is_extreme(end) && by_bound(goal, end)) return true;
    // Every proof has to remove this atom, but a fact about another one may do that too.
    if (tables_.empty() || steps_left_ <= 0) break;
  }
  return false;
}

/// `bound` bounds `scale * atom` on the side that the goal needs.
bool Prover::by_bound(const Goal& goal, const Polynomial& bound, int64_t scale) {
  // The goal is an integer, so it is enough that it is above -1.
  return search(combination(goal.weight * bound, 1, goal.rest, scale) + (scale - 1));
}

bool Prover::by_facts(const Goal& goal) {
  for (const Tables* tables : tables_) {
    const auto found = tables->relations.find(key_of(goal.atom));
    if (found == tables->relations.end()) continue;
    for (const auto& [scale, rest, source] : llvm::reverse(found->second)) {
      if ((scale > 0) != goal.rises || llvm::is_contained(used_, source) || steps_left_ <= 0) continue;
      used_.push_back(source);
      const bool is_proved = by_bound(goal, scale > 0 ? -rest : rest, std::abs(scale));
      used_.pop_back();
      if (is_proved) return true;
    }
  }
  return false;
}

bool Prover::by_form(const Goal& goal) {
  const llvm::ArrayRef<Size> operands = goal.atom.operands();
  const auto by_operand = [&](const Size& operand) { return !is_extreme(operand) && by_bound(goal, operand); };
  switch (const Kind kind = goal.atom.kind()) {
    case Kind::symbol:
      return !goal.rises && goal.atom.symbolic_bound() && by_operand(*goal.atom.symbolic_bound());
    case Kind::min:
    case Kind::max:
      return (kind == Kind::max) == goal.rises ? llvm::any_of(operands, by_operand)
                                               : llvm::all_of(operands, by_operand);
    case Kind::floor_div:
    case Kind::mod: {
      const Size& divisor = operands[1];
      if (divisor.range().low < 0) return false;
      if (!divisor.is_concrete() && kind == Kind::mod) return !goal.rises && by_bound(goal, Polynomial(divisor) - 1);
      if (divisor.is_concrete()) {
        const auto [least, most] = remainder_range(operands[0], divisor.value());
        if (kind == Kind::floor_div)
          return by_bound(goal, Polynomial(operands[0]) - (goal.rises ? most : least), divisor.value());
        if (least == most) return by_bound(goal, least);
      }
      return !goal.rises && operands[0].range().low >= 0 && by_operand(operands[0]);
    }
    default:
      return false;
  }
}

Interval Prover::remainder_range(const Polynomial& dividend, int64_t divisor) const {
  for (const Tables* tables : tables_) {
    const auto found = tables->residues.find(dividend.fingerprint());
    if (found == tables->residues.end() || found->second.modulus % divisor != 0) continue;
    const int64_t remainder = fold(Kind::mod, fold(Kind::sum, found->second.remainder, dividend.constant), divisor);
    return {remainder, remainder};
  }
  return {0, divisor - 1};
}

bool Prover::holds(const Size& indicator, int levels) {
  if (indicator.is_concrete()) return indicator.value() != 0;
  if (llvm::any_of(tables_, [&](const Tables* tables) { return tables->conditions.contains(key_of(indicator)); }))
    return true;
  // Without facts, making the condition would have found any proof.
  const llvm::ArrayRef<Size> operands = indicator.operands();
  if (tables_.empty() || levels == 0 || llvm::any_of(operands, is_extreme)) return false;
  const auto part_holds = [&](const Size& part) { return holds(part, levels - 1); };
  const auto exceeds = [&](size_t side, int64_t margin) {
    return is_nonnegative(Polynomial(operands[side]) - operands[1 - side] - margin);
  };
  switch (indicator.kind()) {
    case Kind::min:
      return indicator.range().low >= 0 && llvm::all_of(operands, part_holds);
    case Kind::max:
      return llvm::any_of(operands, [&](const Size& part) { return part.range().low >= 0 && part_holds(part); });
    case Kind::ge:
      return exceeds(0, 0);
    case Kind::eq:
      return exceeds(0, 0) && exceeds(1, 0);
    case Kind::ne:
      return exceeds(0, 1) || exceeds(1, 1);
    default:
      return false;
  }
}

bool is_at_least(const Size& a, const Size& b, int64_t margin) {
  const int64_t low = a.range().low;
  const int64_t high = b.range().high;
  if (low > high || (low == high && margin == 0)) return true;
  if (is_extreme(a) || is_extreme(b)) return false;
  if (same(a, b)) return margin == 0;
  const Samples x = samples_of(a);
  const Samples y = samples_of(b);
  if (x[0] < y[0] + static_cast<double>(margin) || x[1] < y[1] + static_cast<double>(margin)) return false;
  return Prover().is_nonnegative(Polynomial(a) - b - margin);
}

}  // namespace primref
