// Orthogonal polynomials, each by its recurrence, up to the highest degree that the data asks for.
#include "families.h"
#include "steps.h"

namespace primref {
namespace {

/// The polynomial of degree `k + 1`, from those of the degrees `k` and `k - 1`.
using Recurrence = Term (*)(const Term& x, const Term& k, const Term& latest, const Term& earlier);

struct Family {
  std::string_view name;
  std::string_view doc;
  /// The polynomial of degree 1 is `slope * x + intercept`.
  double slope;
  double intercept;
  Recurrence next;
};

Term chebyshev(const Term& x, const Term& /*k*/, const Term& latest, const Term& earlier) {
  return (x + x) * latest - earlier;
}

constexpr std::array kFamilies{
    Family{"chebyshev_polynomial_t", "Chebyshev polynomial of the first kind", 1, 0, chebyshev},
    Family{"chebyshev_polynomial_u", "Chebyshev polynomial of the second kind", 2, 0, chebyshev},
    Family{"chebyshev_polynomial_v", "Chebyshev polynomial of the third kind", 2, -1, chebyshev},
    Family{"chebyshev_polynomial_w", "Chebyshev polynomial of the fourth kind", 2, 1, chebyshev},
    Family{"hermite_polynomial_h", "physicists' Hermite polynomial", 2, 0,
           [](const Term& x, const Term& k, const Term& q, const Term& p) { return (x + x) * q - (k + k) * p; }},
    Family{"hermite_polynomial_he", "probabilists' Hermite polynomial", 1, 0,
           [](const Term& x, const Term& k, const Term& q, const Term& p) { return x * q - k * p; }},
    Family{"laguerre_polynomial_l", "Laguerre polynomial", -1, 1,
           [](const Term& x, const Term& k, const Term& q, const Term& p) {
             return ((k + k + 1 - x) * q - k * p) / (k + 1);
           }},
    Family{"legendre_polynomial_p", "Legendre polynomial", 1, 0,
           [](const Term& x, const Term& k, const Term& q, const Term& p) {
             return ((k + k + 1) * x * q - k * p) / (k + 1);
           }},
};

Term polynomial(const Family& family, const Term& x, const Term& n) {
  const Shape shape = try_broadcast(x.shape(), n.shape()).first;
  const Term degree = n("trunc").expanded(shape);
  const auto is_short = [](const Term& step, const Terms& state, const Terms& constants) {
    return (constants[1] > step + 1) & state[0].is(state[0]);
  };
  const auto goes_on = [&](const Term& step, const Terms& state, const Terms& constants) {
    return is_short(step, state, constants)("any");
  };
  const auto next = [&](const Term& step, const Terms& state, const Terms& constants) {
    const Term higher = family.next(constants[0], (step + 1).to(state[0].dtype()), state[0], state[1]);
    return Terms{is_short(step, state, constants).pick(higher, state[0]), state[0]};
  };
  const Terms first{(x * family.slope + family.intercept).expanded(shape), x.constant(1).expanded(shape)};
  return (degree > 0).pick(repeat_while(first, {x, degree}, goes_on, next).front(), degree.is(0).to(x.dtype()));
}

}  // namespace

void define_polynomials(Registry& ops) {
  for (const Family& family : kFamilies) {
    for (const char* overload : {"", ".x_scalar", ".n_scalar"}) {
      ops.add(without_halves(formula_op(fmt::format("special_{}{}", family.name, overload),
                                        fmt::format("The {}.", family.doc), kInexactReal,
                                        [&family](const Term& x, const Term& n) { return polynomial(family, x, n); })));
      if (family.next != chebyshev) continue;
      ops.add(without_halves(
          formula_op(fmt::format("special_shifted_{}{}", family.name, overload),
                     fmt::format("The {}, at `2 * x - 1`.", family.doc), kInexactReal,
                     [&family](const Term& x, const Term& n) { return polynomial(family, x + x - 1, n); })));
    }
  }
}

}  // namespace primref
