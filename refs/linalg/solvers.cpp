// Linear systems and inverses, all by substitution in triangular matrices.
#include "elimination.h"
#include "families.h"

namespace primref {
namespace {

struct Triangle {
  bool is_upper;
  bool has_unit_diagonal = false;
};

/// `x` with `a @ x == rhs`. It reads nothing outside the triangle.
Term substituted_by_rows(const Term& a, const Term& rhs, Triangle triangle) {
  Builder& b = *a.b;
  const Size count = a.length(-1);
  const auto [batch, broadcasts] = try_broadcast(batch_of(a), batch_of(rhs));
  require(b, broadcasts && rhs.length(-2) == count, "{} and {} do not make a system of equations", a, rhs);
  const auto step = [&](const Term& done, const Terms& state, const Terms& constants) {
    const Term k = triangle.is_upper ? -done + (count - 1) : done;
    const Term& x = state[0];
    const Term column = constants[0].at(-1, k);
    const Term row = x.at(-2, k);
    const Term solved = (triangle.has_unit_diagonal ? row : row / column.at(-1, k).unsqueezed(-1)).unsqueezed(-2);
    const Term rows = x.positions(-2);
    const Term is_open = triangle.is_upper ? rows < k : rows > k;
    return Terms{is_open.pick(x - column.unsqueezed(-1) * solved, rows.is(k).pick(solved, x))};
  };
  return repeat_steps(count, {with_batch(rhs, batch)}, {a}, step).front();
}

void require_system(const Term& a, const Term& rhs) {
  require_square(a);
  require_matrices(rhs);
  require_same_dtype(a, "the right-hand side", rhs);
}

Tensor solve_triangular(const Term& a, const Term& rhs, bool upper, bool left, bool unitriangular) {
  require_system(a, rhs);
  if (left) return by_columns(substituted_by_rows(a, rhs, {upper, unitriangular}));
  return by_columns(substituted_by_rows(a.transposed(), rhs.transposed(), {!upper, unitriangular}).transposed());
}

/// `substituted_by_rows` by way of the op, for which a backend may have a kernel. The result is in column-major order.
Term substituted(const Term& a, const Term& rhs, Triangle triangle) {
  return a("linalg_solve_triangular", rhs, triangle.is_upper, true, triangle.has_unit_diagonal);
}

Tensors triangular_solve(const Term& rhs, const Term& a, bool upper, bool transpose, bool unitriangular) {
  require_system(a, rhs);
  const Term x = substituted(transpose ? a.transposed() : a, rhs, {upper != transpose, unitriangular});
  return {x, by_columns(with_batch(a, batch_of(x)))};
}

Tensor cholesky_solve(const Term& rhs, const Term& factor, bool upper) {
  require_system(factor, rhs);
  const Term halfway = substituted(upper ? hermitian(factor) : factor, rhs, {false});
  return substituted(upper ? factor : hermitian(factor), halfway, {true});
}

Tensor cholesky_inverse(Builder& b, const Term& factor, bool upper) {
  require_square(factor);
  require(b, factor("diagonal", 0, -2, -1).is_not(0), "the Cholesky factor has a zero on its diagonal");
  return cholesky_solve(identity_like(factor), factor, upper);
}

Term rows_in_order(const Term& x, const Term& order) {
  const Term wide = with_batch(x, try_broadcast(batch_of(x), Sizes(order.shape()).drop_back()).first);
  return wide("gather", -2, order.unsqueezed(-1).expanded(wide.shape()));
}

Term lu_solve(const Term& lu, const Term& pivots, const Term& rhs, bool left, bool adjoint) {
  require_system(lu, rhs);
  if (!left) return hermitian(lu_solve(lu, pivots, hermitian(rhs), true, !adjoint)).dense();
  require(*lu.b, equal_sizes(pivots.shape(), Sizes(lu.shape()).drop_back()) && rhs.length(-2) == lu.length(-1),
          "{}, pivots {} and {} do not make a system of equations", lu, pivots, rhs);
  const Term order = row_order(pivots, lu.length(-1));
  if (!adjoint) return substituted(lu, substituted(lu, rows_in_order(rhs, order), {false, true}), {true});
  const Term mirrored = hermitian(lu);
  const Term places = order("scatter.src", -1, order, order.positions(-1).expanded(order.shape()));
  return by_columns(rows_in_order(substituted(mirrored, substituted(mirrored, rhs, {false}), {true, true}), places));
}

/// The solution, the factorization and its pivots, and `info`.
Tensors solve_with_factors(const Term& a, const Term& rhs, bool left, bool check_errors) {
  require_square(a);
  const bool is_vector = rhs.rank() == 1 || same(rhs.shape(), Sizes(a.shape()).drop_back());
  if (!is_vector && rhs.rank() + 1 == a.rank())
    require(*a.b, !equal_sizes(rhs.shape(), Sizes(a.shape()).drop_back()),
            "{} must not turn out to be a batch of vectors for {}", rhs, a);
  if (is_vector && !left) fail("left=False takes no vector, such as {}", rhs);
  const auto factors = a.results("linalg_lu_factor_ex", {true, check_errors});
  const Term x = factors[0]("linalg_lu_solve", factors[1], is_vector ? rhs.unsqueezed(-1) : rhs, left);
  const Term solution = !is_vector ? x : x.rank() > 2 ? by_columns(x.selected(-1, 0)) : x.selected(-1, 0);
  return {solution, factors[0], factors[1], factors[2]};
}

Tensors solve_ex(const Term& a, const Term& rhs, bool left, bool check_errors) {
  const auto results = a.results("_linalg_solve_ex", {rhs, left, check_errors});
  return {results.front(), results.back()};
}

Tensors inv_ex(const Term& a, bool check_errors) {
  require_square(a);
  return solve_ex(a, identity_like(a), true, check_errors);
}

Tensor tensorinv(Builder& b, const Term& self, int64_t ind) {
  if (ind < 1 || ind > self.rank()) fail("ind is {}, but must lie in [1, {}]", ind, self.rank());
  Shape shape = self.shape();
  const Size count = product(Sizes(shape).take_front(ind));
  require(b, count == product(Sizes(shape).drop_front(ind)), "the first {} dims of {} must hold as much as the rest",
          ind, self);
  std::rotate(shape.begin(), shape.begin() + ind, shape.end());
  return self.reshaped({count, count})("linalg_inv").reshaped(shape);
}

Tensor tensorsolve(Builder& b, const Term& self, const Term& other, const Dims& dims) {
  const Ints all = iota(self.rank());
  if (std::max<int64_t>(other.rank(), dims ? std::ssize(*dims) : 0) > self.rank())
    fail("{} has too few dims for {}", self, other);
  const Term a = dims ? self("movedim.intlist", *dims, Ints(all.end() - std::ssize(*dims), all.end())) : self;
  const Sizes shape = Sizes(a.shape()).drop_front(other.rank());
  const Size count = product(shape);
  require(b, count == other.numel(), "{} must have as many unknowns as {} has elements", self, other);
  return a.reshaped({count, count})("linalg_solve", other.reshaped(count)).reshaped(shape);
}

}  // namespace

void define_solvers(Registry& ops) {
  add_declared(ops, "linalg_solve_triangular", "`X` with `self @ X == B` or `X @ self == B`, for a triangular self.",
               solve_triangular);
  add_declared(ops, "triangular_solve", "`X` with `A @ X == self` for a triangular `A`, and a copy of `A`.",
               triangular_solve);
  add_declared(ops, "cholesky_solve", "Solves a system from its matrix's Cholesky factor.", cholesky_solve);
  add_declared(ops, "cholesky_inverse", "The inverse of a matrix, from its Cholesky factor.", cholesky_inverse);
  add_declared(ops, "linalg_lu_solve", "Solves a system from the results of `linalg_lu_factor`.", lu_solve);
  add_declared(ops, "lu_solve", "`linalg_lu_solve`.", [](const Term& self, const Term& lu, const Term& pivots) {
    return lu("linalg_lu_solve", pivots, self);
  });
  add_declared(ops, "_linalg_solve_ex", "`linalg_solve_ex`, with the LU factorization of `A` as well.",
               solve_with_factors)
      .depends_on_strides = true;
  add_declared(ops, "linalg_solve_ex", "`linalg_solve`, and the first pivot that is zero or 0.", solve_ex);
  add_declared(ops, "linalg_solve", "`X` with `A @ X == B` or `X @ A == B`.",
               [](const Term& a, const Term& rhs, bool left) { return a("linalg_solve_ex", rhs, left, true); });
  add_declared(ops, "linalg_inv_ex", "`linalg_inv`, and the first pivot that is zero or 0.", inv_ex);
  add_each(ops, {"linalg_inv", "inverse"}, "The inverse matrix.",
           [](const Term& a) { return a("linalg_inv_ex", true); });
  add_declared(ops, "linalg_tensorinv", "The inverse under `tensordot` over `ind` dims.", tensorinv);
  add_declared(ops, "linalg_tensorsolve", "`X` with `tensordot(self, X, X.dim()) == other`.", tensorsolve);
}

}  // namespace primref
