#include "polynomial.h"

#include <algorithm>
#include <numeric>

namespace primref {
namespace {

using Kind = Size::Kind;
using Monomial = Polynomial::Monomial;

/// A sum or a product with more operands is an atom. That bounds the cost of an operation, at the price of some proofs.
constexpr size_t kMostOperands = 32;

bool is_open(const Size& size, Kind kind) { return size.kind() == kind && size.operands().size() <= kMostOperands; }

bool precedes(const Size& a, const Size& b) {
  const Expression& x = Expression::of(a);
  const Expression& y = Expression::of(b);
  return x.fingerprint != y.fingerprint && std::tie(x.text, x.fingerprint) < std::tie(y.text, y.fingerprint);
}

bool leads(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), precedes);
}

Monomial monomial_of(const Size& size) {
  if (size.is_concrete()) return {size.value(), {}};
  if (!is_open(size, Kind::product)) return {1, {size}};
  llvm::ArrayRef<Size> factors = size.operands();
  const int64_t coefficient = factors.front().is_concrete() ? factors.front().value() : 1;
  if (factors.front().is_concrete()) factors = factors.drop_front();
  return {coefficient, {factors.begin(), factors.end()}};
}

Size size_of(const Monomial& term) {
  if (term.coefficient == 1 && term.factors.size() == 1) return term.factors.front();
  llvm::SmallVector<Size, 4> parts;
  if (term.coefficient != 1) parts.push_back(term.coefficient);
  parts.append(term.factors);
  return Expression::make(Kind::product, parts);
}

}  // namespace

Polynomial::Polynomial(const Size& size) {
  for (const Size& term : is_open(size, Kind::sum) ? size.operands() : llvm::ArrayRef<Size>(size))
    add(monomial_of(term));
}

Size Polynomial::to_size() const {
  llvm::SmallVector<Size, 4> parts;
  for (const Monomial& term : terms) parts.push_back(size_of(term));
  if (constant != 0 || parts.empty()) parts.push_back(constant);
  return parts.size() == 1 ? parts.front() : Expression::make(Kind::sum, parts);
}

Fingerprint Polynomial::fingerprint() const {
  Fingerprint result;
  for (const auto& [coefficient, factors] : terms) {
    result = mixed(result, Fingerprint{coefficient, factors.size()});
    for (const Size& factor : factors) result = mixed(result, Expression::of(factor).fingerprint);
  }
  return result;
}

int64_t Polynomial::content() const {
  int64_t common = 0;
  for (const Monomial& term : terms) common = term.coefficient == INT64_MIN ? 1 : std::gcd(common, term.coefficient);
  return common;
}

const Size* Polynomial::only_atom() const {
  return terms.size() == 1 && terms.front().factors.size() == 1 ? terms.front().factors.data() : nullptr;
}

void Polynomial::add(Monomial term) {
  if (term.coefficient == 0) return;
  if (term.factors.empty()) {
    constant = fold(Kind::sum, constant, term.coefficient);
    return;
  }
  auto* place = terms.empty() || leads(terms.back(), term) ? terms.end() : llvm::lower_bound(terms, term, leads);
  if (place == terms.end() || leads(term, *place)) {
    terms.insert(place, std::move(term));
    return;
  }
  place->coefficient = fold(Kind::sum, place->coefficient, term.coefficient);
  if (place->coefficient == 0) terms.erase(place);
}

void Polynomial::add(const Polynomial& other, int64_t scale) {
  for (const Monomial& term : other.terms) add(Monomial{fold(Kind::product, term.coefficient, scale), term.factors});
  constant = fold(Kind::sum, constant, fold(Kind::product, other.constant, scale));
}

void Polynomial::divide(int64_t divisor) {
  for (Monomial& term : terms) term.coefficient = fold(Kind::floor_div, term.coefficient, divisor);
  constant = fold(Kind::floor_div, constant, divisor);
}

std::pair<Polynomial, Polynomial> Polynomial::split(const Size& atom) const {
  std::pair<Polynomial, Polynomial> parts{0, constant};
  for (Monomial term : terms) {
    auto* found = llvm::find_if(term.factors, [&](const Size& factor) { return same(factor, atom); });
    const bool has_it = found != term.factors.end();
    if (has_it) term.factors.erase(found);
    (has_it ? parts.first : parts.second).add(std::move(term));
  }
  return parts;
}

Polynomial combination(const Polynomial& a, int64_t m, const Polynomial& b, int64_t n) {
  Polynomial sum;
  sum.add(a, m);
  sum.add(b, n);
  return sum;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  product.add(a, b.constant);
  for (const Monomial& y : b.terms) {
    product.add(Monomial{fold(Kind::product, a.constant, y.coefficient), y.factors});
    for (const Monomial& x : a.terms) {
      Monomial term{fold(Kind::product, x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), precedes);
      product.add(std::move(term));
    }
  }
  return product;
}

std::optional<Polynomial> exact_quotient(Polynomial a, const Polynomial& b) {
  const Monomial& divisor = b.terms.front();
  Polynomial quotient;
  for (size_t step = 0; step < kMostOperands && !a.terms.empty(); ++step) {
    const Monomial& leading = a.terms.front();
    Monomial term{fold(Kind::floor_div, leading.coefficient, divisor.coefficient), {}};
    std::set_difference(leading.factors.begin(), leading.factors.end(), divisor.factors.begin(), divisor.factors.end(),
                        std::back_inserter(term.factors), precedes);
    if (term.factors.size() + divisor.factors.size() != leading.factors.size() ||
        fold(Kind::mod, leading.coefficient, divisor.coefficient) != 0)
      break;
    Polynomial part;
    part.add(std::move(term));
    quotient.add(part);
    a.add(part * b, -1);
  }
  return a.is_zero() ? std::optional(std::move(quotient)) : std::nullopt;
}

std::optional<LinearSize> as_linear(const Size& size) {
  const Polynomial polynomial(size);
  const Size* atom = polynomial.only_atom();
  if (atom == nullptr || !atom->is_symbol()) return std::nullopt;
  return LinearSize{*atom, polynomial.terms.front().coefficient, polynomial.constant};
}

}  // namespace primref
