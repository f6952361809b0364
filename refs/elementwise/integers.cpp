// Common divisors and multiples.
#include "families.h"
#include "steps.h"

namespace primref {
namespace {

/// Euclid's algorithm, until it has ended for every pair.
Term gcd(const Term& x, const Term& y) {
  const Shape shape = try_broadcast(x.shape(), y.shape()).first;
  const Terms pair{x.expanded(shape), y.expanded(shape)};
  const auto goes_on = [](const Term&, const Terms& state, const Terms&) { return state[1].is_not(0)("any"); };
  const auto step = [](const Term&, const Terms& state, const Terms&) {
    const Term is_done = state[1].is(0);
    return Terms{is_done.pick(state[0], state[1]), state[0] % is_done.pick(1, state[1])};
  };
  return repeat_while(pair, {}, goes_on, step).front()("abs");
}

Term lcm(const Term& x, const Term& y) {
  const Term divisor = gcd(x, y);
  const Term quotient = x("div.Tensor_mode", divisor.is(0).pick(1, divisor), "trunc");
  // PyTorch multiplies narrow integers as int32, so a product loses its sign before it wraps.
  return size_of(x.dtype()) < 4 ? quotient("abs") * y("abs") : (quotient * y)("abs");
}

}  // namespace

void define_integers(Registry& ops) {
  constexpr Domain kIntegers{.lowest = Category::integer, .highest = Category::integer};
  add_in_place_form(ops, ops.add(formula_op("gcd", "The greatest common divisor.", kIntegers, gcd)));
  add_in_place_form(ops, ops.add(formula_op("lcm", "The least common multiple.", kIntegers, lcm)));
}

}  // namespace primref
