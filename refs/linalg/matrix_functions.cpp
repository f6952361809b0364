// Powers and exponentials of matrices.
#include "elimination.h"
#include "families.h"
#include "special/approximation.h"

namespace primref {
namespace {

void require_square_of_any_dtype(const Term& self) {
  if (self.rank() < 2) fail("{} must have at least 2 dims", self);
  require(*self.b, self.length(-2) == self.length(-1), "the matrices {} must be square", self);
}

Tensor matrix_power(const Term& self, int64_t n) {
  require_square_of_any_dtype(self);
  if (n == 0 || n == 1) return (n == 0 ? identity_like(self) : self).copied();
  Term square = n < 0 ? self("linalg_inv") : self;
  Term result = self.of({});
  for (int64_t rest = n; rest != 0; rest /= 2) {
    if (rest != n) square = square("matmul", square);
    if (rest % 2 != 0) result = result ? result("matmul", square) : square;
  }
  return result;
}

/// Each matrix is halved until Taylor's series is short, and its exponential is then squared as often.
Tensor matrix_exp(const Term& self) {
  require_square_of_any_dtype(self);
  require_arithmetic(self.dtype(), Category::floating);
  if (same(self.numel(), 0)) return self("clone");
  if (same(self.length(-1), 1)) return self("exp");
  const Term a = self.wide();
  const Term norm = largest_or(a("abs").summed({-2}, true), {-1}, 0);
  const Term halvings = norm("isfinite").pick(norm("log2")("ceil")("clamp", 0), 0);
  const Term small = a * (-halvings)("exp2");
  const Term identity = identity_like(a);
  Term series = identity;
  for (int k = by_precision(norm, 11, 18); k > 0; --k) series = identity + small("matmul", series) / k;
  const auto goes_on = [](const Term& step, const Terms&, const Terms& constants) {
    return (constants[0] > step)("any");
  };
  const auto squared = [](const Term& step, const Terms& state, const Terms& constants) {
    return Terms{(constants[0] > step).pick(state[0]("matmul", state[0]), state[0])};
  };
  return repeat_while({series}, {halvings}, goes_on, squared).front().to(self.dtype());
}

}  // namespace

void define_matrix_functions(Registry& ops) {
  add_each(ops, {"linalg_matrix_power", "matrix_power"}, "A whole power of each matrix.", matrix_power);
  add_each(ops, {"linalg_matrix_exp", "matrix_exp"}, "The exponential of each matrix.", matrix_exp);
}

}  // namespace primref
