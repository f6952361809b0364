// Reductions, and softmax in the shape that compilers make one kernel of.
#include <primref/meta/dims.h>

#include <cmath>

#include "table.h"

namespace primref::emit {
namespace {

enum class Softmax : uint8_t { plain, logarithm, safe };

/// A NaN reaches every weight of its row by way of the sum, so the largest element need not keep it.
Ssa softmax(const SharedStep& s, Softmax kind) {
  Function& f = s.f;
  if (same(product(s.shape()), 0)) return f.filled(0, s.dtype(), s.shape());
  const Expr x = s.self().of(f.reshape(s.self(), s.shape().empty() ? Shape{1} : s.shape())).to(accumulator(s.dtype()));
  const int64_t dim = wrap_dim(s.arg<int64_t>("dim"), x.rank());
  Ints other_dims = iota(x.rank());
  other_dims.erase(other_dims.begin() + dim);
  const auto along_rows = [&](const Ssa& each_row) { return f.broadcast(each_row, x.shape, other_dims); };

  // A row of minus infinity then has weights of 0, and a sum that is not 0. Any other row's sum is at least 1.
  constexpr double kNegligible = 1e-30;
  Expr largest = x.of(f.reduce(x, {dim}, Combine::maximum_of_numbers));
  if (kind == Softmax::safe) largest = largest(Basic::maximum, -largest_finite(x.dtype));
  const Expr shifted = x - along_rows(largest);
  const Expr weights = shifted(Basic::exp);
  Expr total = x.of(f.reduce(weights, {dim}, Combine::add));
  if (kind == Softmax::safe) total = total + kNegligible;
  return (kind == Softmax::logarithm ? shifted - along_rows(total(Basic::log))
                                     : weights(Basic::divide, along_rows(total)))
      .to(s.dtype());
}

}  // namespace

void add_reductions(SharedTable& table) {
  for (const auto& [op, how] : {std::pair{"sum.dim_IntList", Combine::add},
                                {"all.dims", Combine::both},
                                {"amax", Combine::maximum},
                                {"amin", Combine::minimum}})
    table.add(op, [how = how](const SharedStep& s) { return s.f.reduce(s.self(), s.arg<Ints>("dim"), how); });
  table.add("prod.dim_int",
            [](const SharedStep& s) { return s.f.reduce(s.self(), {s.arg<int64_t>("dim")}, Combine::multiply); });
  table.add_own("_softmax", [](const SharedStep& s) { return softmax(s, Softmax::plain); });
  table.add_own("_log_softmax", [](const SharedStep& s) { return softmax(s, Softmax::logarithm); });
  table.add_own("_safe_softmax", [](const SharedStep& s) { return softmax(s, Softmax::safe); },
                {.args = {{"dtype", Value::List(1)}}});
}

}  // namespace primref::emit
