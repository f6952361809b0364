// Keeps sizes in canonical form, so that equal polynomials are the same expression.
#include <primref/core/error.h>
#include <primref/core/size.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

namespace primref {
namespace {

using Kind = Size::Kind;

/// A product of expressions that are neither sums nor products, in the order of their texts.
using Monomial = std::vector<Size>;

bool precedes(const Size& a, const Size& b) { return describe(a) < describe(b); }

/// Highest degree first. Multiplying by a monomial keeps this order, which long division relies on.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), precedes);
  }
};

using Polynomial = std::map<Monomial, int64_t, LeadingFirst>;

constexpr size_t kMostTerms = 256;

int64_t fold(Kind kind, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (kind) {
    case Kind::sum:
      if (__builtin_add_overflow(a, b, &result)) fail("{} + {} overflows a 64-bit size", a, b);
      return result;
    case Kind::product:
      if (__builtin_mul_overflow(a, b, &result)) fail("{} * {} overflows a 64-bit size", a, b);
      return result;
    case Kind::floor_div:
    case Kind::mod: {
      if (b == 0) fail("the size {} is divided by zero", a);
      if (b == -1) return kind == Kind::mod ? 0 : fold(Kind::product, a, -1);
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      if (kind == Kind::mod) return rounded_up ? a % b + b : a % b;
      return rounded_up ? a / b - 1 : a / b;
    }
    case Kind::min:
      return std::min(a, b);
    case Kind::max:
      return std::max(a, b);
    case Kind::ge:
      return a >= b ? 1 : 0;
    default:
      return (a == b) == (kind == Kind::eq) ? 1 : 0;
  }
}

void add_term(Polynomial& sum, const Monomial& factors, int64_t coefficient) {
  int64_t& total = sum[factors];
  total = fold(Kind::sum, total, coefficient);
  if (total == 0) sum.erase(factors);
  if (sum.size() > kMostTerms) fail(ErrorKind::value, "a size expression grew past {} terms", kMostTerms);
}

void add_terms(Polynomial& sum, const Size& size) {
  if (size.is_concrete()) {
    add_term(sum, {}, size.value());
  } else if (size.kind() == Kind::sum) {
    for (const Size& term : size.operands()) add_terms(sum, term);
  } else if (size.kind() != Kind::product) {
    add_term(sum, {size}, 1);
  } else if (size.operands().front().is_concrete()) {
    add_term(sum, size.operands().drop_front().vec(), size.operands().front().value());
  } else {
    add_term(sum, size.operands().vec(), 1);
  }
}

Polynomial terms_of(const Size& size) {
  Polynomial terms;
  add_terms(terms, size);
  return terms;
}

bool is_indicator(const Size& size) { return size.range().low == 0 && size.range().high == 1; }

/// A limit of int64, which moving to the other side of a comparison would overflow.
bool is_extreme(const Size& size) {
  return size.is_concrete() && (size.value() <= -INT64_MAX || size.value() == INT64_MAX);
}

}  // namespace

class Simplifier {
 public:
  static Size sum(const Size& a, const Size& b) {
    Polynomial terms = terms_of(a);
    add_terms(terms, b);
    return from(terms);
  }

  static Size product(const Size& a, const Size& b) {
    Polynomial terms;
    const Polynomial right = terms_of(b);
    for (const auto& [x, m] : terms_of(a)) {
      for (const auto& [y, n] : right) {
        Monomial factors;
        std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(factors), precedes);
        add_term(terms, factors, fold(Kind::product, m, n));
      }
    }
    return from(terms);
  }

  static Size division(Kind kind, const Size& a, const Size& b) {
    if (same(b, 0)) fail("the size {} is divided by zero", a);
    if (const auto quotient = exact_quotient(a, b)) return kind == Kind::mod ? 0 : *quotient;
    // (b*q + r) // b is q + r // b.
    Polynomial whole;
    Polynomial rest;
    for (const auto& [factors, coefficient] : terms_of(a)) {
      const bool divides = b.is_concrete() && fold(Kind::mod, coefficient, b.value()) == 0;
      add_term(divides ? whole : rest, factors, divides ? fold(Kind::floor_div, coefficient, b.value()) : coefficient);
    }
    const Size r = from(rest);
    Size part = kind == Kind::mod ? r : 0;
    if (r.is_concrete() && b.is_concrete()) {
      part = fold(kind, r.value(), b.value());
    } else if (!surely(r >= 0 && r < b)) {
      part = Size(kind, {r, b});
    }
    return kind == Kind::mod ? part : from(whole) + part;
  }

  static Size extreme(Kind kind, const Size& a, const Size& b) {
    if (is_at_least(a, b)) return kind == Kind::max ? a : b;
    if (is_at_least(b, a)) return kind == Kind::max ? b : a;
    return precedes(a, b) ? Size(kind, {b, a}) : Size(kind, {a, b});
  }

  static Size comparison(Kind kind, const Size& a, const Size& b) {
    if (kind == Kind::ge && is_at_least(a, b)) return 1;
    if (exceeds(b, a) || (kind != Kind::ge && exceeds(a, b))) return kind == Kind::ne ? 1 : 0;
    if (same(a, b)) return kind == Kind::ne ? 0 : 1;
    if (kind == Kind::ne && is_indicator(a) && !a.is_symbol() && same(b, 0)) return a;
    if (is_extreme(a) || is_extreme(b)) return {kind, {a, b}};
    // Every term goes to the side on which it is positive, without the factor that all share.
    const Polynomial difference = terms_of(a - b);
    int64_t common = 0;
    for (const auto& term : difference) common = std::gcd(common, std::max(term.second, -INT64_MAX));
    Polynomial left;
    Polynomial right;
    for (const auto& [factors, coefficient] : difference) {
      const int64_t reduced = coefficient / common;
      add_term(reduced > 0 ? left : right, factors, reduced > 0 ? reduced : fold(Kind::product, reduced, -1));
    }
    const bool swap = kind != Kind::ge && difference.begin()->second < 0;
    const Size x = from(swap ? right : left);
    const Size y = from(swap ? left : right);
    return same(x, a) && same(y, b) ? Size(kind, {x, y}) : Size::apply(kind, x, y);
  }

 private:
  static Size from(const Polynomial& polynomial) {
    std::vector<Size> terms;
    for (const auto& [factors, coefficient] : polynomial) {
      std::vector<Size> parts = factors;
      if (coefficient != 1 || parts.empty()) parts.insert(parts.begin(), coefficient);
      terms.push_back(parts.size() == 1 ? parts.front() : Size(Kind::product, parts));
    }
    if (terms.size() < 2) return terms.empty() ? 0 : terms.front();
    return {Kind::sum, terms};
  }

  static std::optional<Size> exact_quotient(Size a, const Size& b) {
    const auto [divisor, scale] = *terms_of(b).begin();
    Size quotient = 0;
    for (size_t step = 0; step < kMostTerms && !same(a, 0); ++step) {
      const auto [leading, coefficient] = *terms_of(a).begin();
      Monomial factors;
      std::set_difference(leading.begin(), leading.end(), divisor.begin(), divisor.end(), std::back_inserter(factors),
                          precedes);
      if (factors.size() + divisor.size() != leading.size() || fold(Kind::mod, coefficient, scale) != 0) break;
      const Size term = from({{factors, fold(Kind::floor_div, coefficient, scale)}});
      quotient += term;
      a = a - term * b;
    }
    return same(a, 0) ? std::optional(quotient) : std::nullopt;
  }

  static bool is_at_least(const Size& a, const Size& b) {
    if (a.range().low >= b.range().high || same(a, b)) return true;
    const auto over_b = [&](const Size& part) { return is_at_least(part, b); };
    const auto under_a = [&](const Size& part) { return is_at_least(a, part); };
    if (a.kind() == Kind::max && llvm::any_of(a.operands(), over_b)) return true;
    if (b.kind() == Kind::min && llvm::any_of(b.operands(), under_a)) return true;
    return !a.is_concrete() && !b.is_concrete() && (a - b).range().low >= 0;
  }

  static bool exceeds(const Size& a, const Size& b) {
    if (a.range().low > b.range().high) return true;
    return !a.is_concrete() && !b.is_concrete() && is_at_least(a, b + 1);
  }
};

Size Size::apply(Kind kind, const Size& a, const Size& b) {
  if (a.is_concrete() && b.is_concrete()) return fold(kind, a.value_, b.value_);
  switch (kind) {
    case Kind::sum:
      return Simplifier::sum(a, b);
    case Kind::product:
      return Simplifier::product(a, b);
    case Kind::floor_div:
    case Kind::mod:
      return Simplifier::division(kind, a, b);
    case Kind::min:
    case Kind::max:
      return Simplifier::extreme(kind, a, b);
    default:
      return Simplifier::comparison(kind, a, b);
  }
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
