// Files each assumed condition in the forms that the prover looks up.
#include "proof.h"

namespace primref {
namespace {

using Kind = Size::Kind;

/// The prover could not try more in its steps. Older ones still count where they answer a question directly.
constexpr size_t kMostRelations = 8;

Fingerprint key_of(const Size& symbolic) { return Expression::of(symbolic).fingerprint; }

}  // namespace

void SizeFacts::Deleter::operator()(Tables* tables) const { delete tables; }

void SizeFacts::assume(const Condition& holds) {
  if (holds.indicator().is_concrete()) return;
  if (!tables_) tables_.reset(new Tables);
  const auto add_nonnegative = [&](Polynomial size, Fingerprint source) {
    if (size.terms.empty() || is_extreme(size.constant)) return;
    size.divide(size.content());
    if (const Size* atom = size.only_atom()) {
      Interval& range = tables_->ranges[key_of(*atom)];
      if (size.terms.front().coefficient > 0) {
        range.low = std::max(range.low, -size.constant);
      } else {
        range.high = std::min(range.high, size.constant);
      }
      return;
    }
    int64_t& least = tables_->minima.try_emplace(size.fingerprint(), INT64_MIN).first->second;
    least = std::max(least, -size.constant);
    for (const auto& [coefficient, factors] : size.terms) {
      if (factors.size() != 1 || is_extreme(coefficient)) continue;
      auto [weight, rest] = size.split(factors.front());
      if (!weight.terms.empty()) continue;
      auto& relations = tables_->relations[key_of(factors.front())];
      if (relations.size() == kMostRelations) relations.erase(relations.begin());
      relations.push_back({coefficient, std::move(rest), source});
    }
  };
  const auto add_residue = [&](const Size& left, const Size& right) {
    if (left.kind() != Kind::mod || !right.is_concrete() || !left.operands()[1].is_concrete()) return;
    const Polynomial dividend(left.operands()[0]);
    const int64_t modulus = left.operands()[1].value();
    Tables::Residue& known = tables_->residues.try_emplace(dividend.fingerprint(), Tables::Residue{1, 0}).first->second;
    if (modulus > known.modulus) known = {modulus, mod(right - dividend.constant, modulus).value()};
  };
  const auto enter = [&](const Size& part) {
    if (!tables_->conditions.insert(key_of(part)).second) return false;
    const llvm::ArrayRef<Size> operands = part.operands();
    if ((part.kind() == Kind::ge || part.kind() == Kind::eq) && llvm::none_of(operands, is_extreme)) {
      const Polynomial difference = Polynomial(operands[0]) - operands[1];
      add_nonnegative(difference, key_of(part));
      if (part.kind() == Kind::ge) return false;
      add_nonnegative(-difference, key_of(part));
      add_residue(operands[0], operands[1]);
    }
    return part.kind() == Kind::min && part.range().low >= 0;
  };
  holds.indicator().walk(enter, [](const Size&) {});
}

bool SizeFacts::prove(const Size& indicator) const { return Prover(this).holds(indicator); }

std::optional<Size> SizeFacts::upper_bound(const Size& symbol) const {
  Size most = min(Prover(this).range_of(symbol).high, symbol.symbolic_bound().value_or(INT64_MAX));
  for (const SizeFacts* facts = this; facts != nullptr; facts = facts->outer_) {
    if (!facts->tables_) continue;
    for (const auto& relation : facts->tables_->relations.lookup(key_of(symbol))) {
      if (relation.scale > 0) continue;
      const Size bound = floor_div(relation.rest.to_size(), -relation.scale);
      bool is_circular = false;
      bound.for_each_symbol([&](const Size& other) { is_circular = is_circular || same(other, symbol); });
      if (!is_circular) most = min(most, bound);
    }
  }
  return same(most, INT64_MAX) ? std::nullopt : std::optional(most);
}

}  // namespace primref
