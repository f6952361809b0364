// A size as a sum of products, which makes equal polynomials the same expression.
#pragma once

#include "expression.h"

namespace primref {

/// Its factors are *atoms*: anything but a sum or a product, or one of those that is too long to multiply out again.
class Polynomial {
 public:
  struct Monomial {
    int64_t coefficient;
    /// In the order of their texts.
    llvm::SmallVector<Size, 3> factors;
  };

  Polynomial() = default;
  Polynomial(const Size& size);                   // NOLINT(google-explicit-constructor)
  Polynomial(int64_t value) : constant(value) {}  // NOLINT(google-explicit-constructor)

  Size to_size() const;
  /// Of the terms, without the constant.
  Fingerprint fingerprint() const;
  /// The greatest common divisor of the terms' coefficients, or 0 if there are none.
  int64_t content() const;
  bool is_zero() const { return terms.empty() && constant == 0; }
  /// The atom, if this is a multiple of one plus a constant.
  const Size* only_atom() const;

  void add(Monomial term);
  void add(const Polynomial& other, int64_t scale = 1);
  /// Divides the terms, which it must do exactly, and the constant, which it rounds down.
  void divide(int64_t divisor);
  /// The pair for which this is `first * atom + second`.
  std::pair<Polynomial, Polynomial> split(const Size& atom) const;

  /// Highest degree first. Multiplying by a monomial keeps this order, which long division relies on.
  llvm::SmallVector<Monomial, 3> terms;
  int64_t constant = 0;
};

/// `a * m + b * n`.
Polynomial combination(const Polynomial& a, int64_t m, const Polynomial& b, int64_t n);
inline Polynomial operator+(const Polynomial& a, const Polynomial& b) { return combination(a, 1, b, 1); }
inline Polynomial operator-(const Polynomial& a, const Polynomial& b) { return combination(a, 1, b, -1); }
inline Polynomial operator-(const Polynomial& a) { return combination(a, -1, {}, 0); }
Polynomial operator*(const Polynomial& a, const Polynomial& b);
/// Nothing unless `b`, which has terms, divides `a` as a polynomial.
std::optional<Polynomial> exact_quotient(Polynomial a, const Polynomial& b);

/// So near a limit of int64 that moving it to the other side of a comparison may overflow.
inline bool is_extreme(const Size& size) {
  constexpr int64_t kLimit = INT64_C(1) << 62;
  return size.is_concrete() && (size.value() <= -kLimit || size.value() >= kLimit);
}

}  // namespace primref
