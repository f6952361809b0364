#include "index.h"

#include <numeric>

namespace primref::cuda::compiler {
namespace {

using Kind = IndexAlgebra::Atom::Kind;

Index of_term(Index::Term term) {
  Index x;
  x.terms.push_back(term);
  return x;
}

/// The terms that `unit` divides, divided by it, and the other terms. The offset is shared between the two.
std::pair<Index, Index> divided(const Index& x, int64_t unit) {
  Index whole = x.offset / unit;
  Index rest = x.offset % unit;
  for (const auto& [atom, factor] : x.terms) {
    const bool divides = factor % unit == 0;
    (divides ? whole : rest).terms.push_back({atom, divides ? factor / unit : factor});
  }
  return {whole, rest};
}

/// Nothing if a factor or the offset would be negative.
std::optional<Index> difference(const Index& x, const Index& part) {
  const auto exceeds = [&](const Index::Term& term) { return term.factor > x.factor_of(term.atom); };
  if (part.offset > x.offset || llvm::any_of(part.terms, exceeds)) return std::nullopt;
  Index rest = x.offset - part.offset;
  for (const auto& [atom, factor] : x.terms) {
    if (factor > part.factor_of(atom)) rest.terms.push_back({atom, factor - part.factor_of(atom)});
  }
  return rest;
}

}  // namespace

int64_t Index::factor_of(size_t atom) const {
  const auto found = llvm::find_if(terms, [&](const Term& term) { return term.atom == atom; });
  return found == terms.end() ? 0 : found->factor;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.offset + b.offset;
  for (const auto& [atom, factor] : a.terms) sum.terms.push_back({atom, factor + b.factor_of(atom)});
  for (const Index::Term& term : b.terms) {
    if (a.factor_of(term.atom) == 0) sum.terms.push_back(term);
  }
  llvm::sort(sum.terms);
  return sum;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  for (Index::Term& term : a.terms) term.factor *= factor;
  a.offset *= factor;
  return a;
}

Index IndexAlgebra::variable(int64_t extent, Tags tags) {
  if (extent <= 1) return 0;
  atoms_.push_back({Kind::variable, 0, 0, extent - 1, tags});
  return of_term({atoms_.size() - 1, 1});
}

int64_t IndexAlgebra::largest(const Index& x) const {
  int64_t sum = x.offset;
  for (const auto& [number, factor] : x.terms) sum += factor * atom(number).largest;
  return sum;
}

IndexAlgebra::Tags IndexAlgebra::tags(const Index& x) const {
  Tags all = 0;
  for (const Index::Term& term : x.terms) all |= atom(term.atom).tags;
  return all;
}

IndexAlgebra::Tags IndexAlgebra::tags(const Position& position) const {
  Tags all = 0;
  for (const Index& x : position) all |= tags(x);
  return all;
}

std::optional<IndexAlgebra::Digits> IndexAlgebra::digits_of(const Index& x, int64_t divisor) const {
  Ints factors;
  for (const Index::Term& term : x.terms) factors.push_back(term.factor);
  llvm::sort(factors, std::greater());
  int64_t unit = divisor;
  for (const int64_t factor : factors) {
    unit = std::gcd(unit, factor);
    if (unit == 1) break;
    auto [high, low] = divided(x, unit);
    if (largest(low) < unit) return Digits{unit, std::move(high), std::move(low)};
  }
  return std::nullopt;
}

const IndexAlgebra::Atom* IndexAlgebra::only_atom(const Index& x, Kind kind) const {
  const bool is_alone = x.terms.size() == 1 && x.terms[0].factor == 1 && x.offset == 0;
  return is_alone && atom(x.terms[0].atom).kind == kind ? &atom(x.terms[0].atom) : nullptr;
}

Index IndexAlgebra::interned(Kind kind, const Index& dividend, int64_t divisor) {
  const auto [found, is_new] = numbers_.try_emplace({kind, dividend, divisor}, atoms_.size());
  const int64_t most = kind == Kind::quotient ? largest(dividend) / divisor : divisor - 1;
  if (is_new) atoms_.push_back({kind, dividend, divisor, most, tags(dividend)});
  return of_term({found->second, 1});
}

Index IndexAlgebra::quotient(const Index& x, int64_t divisor) {
  const auto [whole, rest] = divided(x, divisor);
  if (largest(rest) < divisor) return whole;
  if (const auto digits = digits_of(rest, divisor)) return whole + quotient(digits->high, divisor / digits->unit);
  // The calls below add atoms, so they get copies of what they read from one.
  if (const Atom* inner = only_atom(rest, Kind::quotient))
    return whole + quotient(Index(inner->dividend), inner->divisor * divisor);
  if (const Atom* inner = only_atom(rest, Kind::remainder); inner != nullptr && inner->divisor % divisor == 0) {
    const int64_t period = inner->divisor / divisor;
    return whole + remainder(quotient(Index(inner->dividend), divisor), period);
  }
  return whole + interned(Kind::quotient, rest, divisor);
}

Index IndexAlgebra::remainder(const Index& x, int64_t divisor) {
  Index rest = divided(x, divisor).second;
  if (largest(rest) < divisor) return rest;
  if (const auto digits = digits_of(rest, divisor))
    return remainder(digits->high, divisor / digits->unit) * digits->unit + digits->low;
  if (const Atom* inner = only_atom(rest, Kind::remainder); inner != nullptr && inner->divisor % divisor == 0)
    return remainder(Index(inner->dividend), divisor);
  return interned(Kind::remainder, rest, divisor);
}

std::optional<Index> IndexAlgebra::rejoined(const Index& x) {
  for (const Index::Term& term : x.terms) {
    const Atom low = atom(term.atom);
    if (low.kind != Kind::remainder) continue;
    const Index others = *difference(x, of_term(term));
    const Index above = quotient(low.dividend, low.divisor);
    const int64_t factor_above = term.factor * low.divisor;
    if (const auto rest = difference(others, above * factor_above)) return *rest + low.dividend * term.factor;
    for (const Index::Term& next : others.terms) {
      const Atom high = atom(next.atom);
      if (high.kind != Kind::remainder || next.factor != factor_above) continue;
      const std::optional<Index> extra = difference(high.dividend, above);
      if (!extra) continue;
      const Index both = remainder(low.dividend + *extra * low.divisor, low.divisor * high.divisor);
      return *difference(others, of_term(next)) + both * term.factor;
    }
  }
  return std::nullopt;
}

Index IndexAlgebra::offset_of(const Position& position, llvm::ArrayRef<int64_t> strides) {
  Index sum;
  for (size_t dim = 0; dim < position.size(); ++dim) sum = sum + position[dim] * strides[dim];
  // A join can bring back the remainders within a dividend, so the count of the joins is capped.
  for (size_t joins = 0; joins < 4 * position.size(); ++joins) {
    std::optional<Index> simpler = rejoined(sum);
    if (!simpler) break;
    sum = std::move(*simpler);
  }
  return sum;
}

Position IndexAlgebra::position_at(const Index& offset, llvm::ArrayRef<int64_t> shape,
                                   llvm::ArrayRef<int64_t> strides) {
  Position position;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    position.push_back(shape[dim] == 1 ? 0 : remainder(quotient(offset, strides[dim]), shape[dim]));
  return position;
}

}  // namespace primref::cuda::compiler
