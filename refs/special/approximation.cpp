#include "approximation.h"

#include <cmath>
#include <numbers>

namespace primref {

Term interpolated(const Term& t, int terms, llvm::function_ref<long double(long double)> function) {
  std::vector<long double> coefficients(terms);
  for (int node = 0; node < terms; ++node) {
    const long double place = std::cos(std::numbers::pi_v<long double> * (node + 0.5L) / terms);
    const long double share = 2 * function(place) / terms;
    long double before = place;
    long double basis = 1;
    for (long double& coefficient : coefficients) {
      coefficient += share * basis;
      before = std::exchange(basis, 2 * place * basis - before);
    }
  }
  // Clenshaw's recurrence.
  const Term doubled = t * 2;
  Term earlier = t.constant(0);
  Term latest = t.constant(static_cast<double>(coefficients.back()));
  for (int k = terms - 2; k > 0; --k)
    earlier = std::exchange(latest, doubled * latest - earlier + static_cast<double>(coefficients[k]));
  return t * latest - earlier + static_cast<double>(coefficients[0] / 2);
}

Term power_series(const Term& x, int terms, llvm::function_ref<double(int)> coefficient) {
  Term total = x * coefficient(terms - 1);
  for (int k = terms - 2; k > 0; --k) total = (total + coefficient(k)) * x;
  return total + coefficient(0);
}

}  // namespace primref
