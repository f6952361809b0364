// Distances between the rows of matrices. They subtract first, so that near rows lose no accuracy.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

Tensor distance(Builder& b, const Tensor& x, const Tensor& y, double p) {
  if (!(p >= 0)) fail("p is {}, but must not be negative", p);
  const Term wide = operand(b, x, x.dtype());
  const Term difference = wide - operand(b, y, y.dtype());
  if (same(difference.shape().back(), 0)) return sum(b, difference.to(x.dtype()), {-1});
  return difference("linalg_vector_norm", p, Ints{-1}).to(x.dtype());
}

Tensor cdist(Builder& b, const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> compute_mode) {
  if (x1.rank() < 2 || x2.rank() < 2) fail("{} and {} must each have at least 2 dims", x1, x2);
  if (compute_mode && (*compute_mode < 0 || *compute_mode > 2))
    fail("compute_mode is {}, but must be 0, 1 or 2", *compute_mode);
  require_arithmetic(x1.dtype(), Category::floating, Category::floating);
  require_same_dtype(x1, "x2", x2);
  require(b, x1.shape().back() == x2.shape().back(), "the rows of {} and {} differ in length", x1, x2);
  const Tensor rows = unsqueeze(b, x1, -2);
  return distance(b, rows, unsqueeze(b, x2, -3), p);
}

Tensor pdist(Builder& b, const Tensor& self, double p) {
  if (self.rank() != 2) fail("{} must be a matrix", self);
  require_arithmetic(self.dtype(), Category::floating, Category::floating);
  const Size rows = self.size(0);
  const Tensor is_pair = b("triu", {full(b, {rows, rows}, true, DType::boolean), 1});
  const Tensor pairs = b("nonzero_static", {is_pair, floor_div(rows * max(rows - 1, 0), 2)});
  const Tensor first = index(b, self, {select(b, pairs, 1, 0)});
  return distance(b, first, index(b, self, {select(b, pairs, 1, 1)}), p);
}

}  // namespace

void define_distances(Registry& ops) {
  constexpr const char* kBetween = "The p-norm of the difference of each row of `x1` and each row of `x2`.";
  add_composite(ops, "_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor", kBetween, cdist);
  add_composite(ops, "cdist(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None) -> Tensor", kBetween,
                [](Call& call) { return call.builder("_cdist_forward", call.args); });
  constexpr const char* kWithin = "The p-norm of the difference of each pair of rows.";
  add_composite(ops, "_pdist_forward(Tensor self, float p=2.0) -> Tensor", kWithin, pdist);
  add_composite(ops, "pdist(Tensor self, float p=2.0) -> Tensor", kWithin,
                [](Call& call) { return call.builder("_pdist_forward", call.args); });
}

}  // namespace primref
