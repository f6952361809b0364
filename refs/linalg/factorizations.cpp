// The Cholesky and LU factorizations, and determinants.
#include "elimination.h"
#include "families.h"

namespace primref {
namespace {

Term zeros_for_each(const Term& matrices, Sizes more = {}) {
  Shape shape = to_shape(batch_of(matrices));
  shape.append(more.begin(), more.end());
  return matrices.of(full(*matrices.b, shape, 0, DType::int32));
}

/// LAPACK's `info`: the first step that failed, counted from 1.
Term with_failure(const Term& info, const Term& fails, const Term& step) {
  return (info.is(0) & fails).pick(step + 1, info);
}

Terms cholesky_step(const Term& k, const Terms& state, const Terms& /*constants*/) {
  const Term& a = state[0];
  const Term rows = a.positions(-2);
  const Term columns = a.positions(-1);
  const Term pivot = a.at(-1, k).at(-1, k)("real");
  const Term root = pivot("sqrt").unsqueezed(-1).unsqueezed(-1);
  const Term column = rows.is(k).pick(root.to(a.dtype()), a.at(-1, k).unsqueezed(-1) / root);
  const Term rest = a - column * column.transposed()("conj_physical");
  return {(columns > k).pick(rest, columns.is(k).pick(column, a)), with_failure(state[1], ~(pivot > 0), k)};
}

Tensors cholesky_ex(Builder& b, const Term& self, bool upper, bool check_errors) {
  require_square(self);
  // The upper factor of a matrix is the transpose of the lower factor of its transpose.
  const Terms last =
      repeat_steps(self.length(-1), {upper ? self.transposed() : self, zeros_for_each(self)}, {}, cholesky_step);
  if (check_errors) require(b, last[1].is(0), "the matrix is not positive definite, so it has no Cholesky factor");
  const Term lower = last[0]("tril");
  return {by_columns(upper ? lower.transposed() : lower), last[1]};
}

/// `positions`, with `i` and `j` in each other's place.
Term swapped(const Term& positions, const Term& i, const Term& j) {
  return positions.is(i).pick(j, positions.is(j).pick(i, positions));
}

/// The state is the matrices, the pivots and `info`.
Terms lu_step(const Term& k, const Terms& state, const Terms& /*constants*/) {
  const Term candidates = state[0].at(-1, k);
  // LAPACK ranks complex numbers by the sum of their parts' sizes.
  const Term sizes =
      is_complex(candidates.dtype()) ? candidates("view_as_real")("abs").summed({-1}) : candidates("abs");
  const Term best = (sizes.positions(-1) >= k).pick(sizes, -1)("argmax", -1, true).to(DType::int32);
  const Term a =
      state[0]("gather", -2, swapped(sizes.positions(-1), k, best).unsqueezed(-1).expanded(state[0].shape()));
  const Term row = a.at(-2, k);
  const Term pivot = row.at(-1, k);
  const Term is_singular = pivot.is(0);
  const Term factors = (a.at(-1, k) / is_singular.pick(1, pivot).unsqueezed(-1)).unsqueezed(-1);
  const Term columns = a.positions(-1);
  const Term below = (columns > k).pick(a - factors * row.unsqueezed(-2), columns.is(k).pick(factors, a));
  return {(a.positions(-2) > k).pick(below, a), state[1].positions(-1).is(k).pick(best + 1, state[1]),
          with_failure(state[2], is_singular, k)};
}

Tensors lu_factor_ex(Builder& b, const Term& a, bool pivot, bool check_errors) {
  require_matrices(a);
  if (!pivot) fail("the factorization always pivots");
  const Size count = min(a.length(-2), a.length(-1));
  const Terms last = repeat_steps(count, {a, zeros_for_each(a, count), zeros_for_each(a)}, {}, lu_step);
  if (check_errors) require(b, last[2].is(0), "the matrix is singular");
  return {by_columns(last[0]), last[1].dense(), last[2]};
}

Tensors lu_unpack(Builder& b, const Term& lu, const Term& pivots, bool unpack_data, bool unpack_pivots) {
  if (lu.rank() < 2) fail("{} must have at least 2 dims", lu);
  const Size count = min(lu.length(-2), lu.length(-1));
  Tensors results;
  for (int i = 0; i < 3; ++i) results.push_back(empty(b, Size(0), lu.dtype()));
  if (unpack_pivots) {
    require(b, equal_sizes(pivots.shape(), with_new_dim(batch_of(lu), lu.rank() - 2, count)),
            "pivots {} do not suit {}", pivots, lu);
    results[0] = row_order(pivots, lu.length(-2)).unsqueezed(-2).is(lu.positions(-2)).to(lu.dtype()).dense();
  }
  if (unpack_data) {
    const Term left = lu.sliced(-1, 0, count);
    results[1] = left.positions(-2).is(left.positions(-1)).pick(1, left("tril")).dense();
    results[2] = lu.sliced(-2, 0, count)("triu").dense();
  }
  return results;
}

/// A determinant is the product of the diagonal of U, times the parity of the swaps, which is 1 or -1.
struct Determinant {
  Term diagonal;
  Term parity;
  Term lu;
  Term pivots;
};

Determinant factorized(const Term& a) {
  require_square(a);
  // PyTorch factorizes the transpose where that saves it a copy, and the gradients that it traces count on that.
  const auto factors = (is_contiguous(a) && !is_complex(a.dtype()) ? a.transposed() : a).results("linalg_lu_factor_ex");
  const Term& lu = factors[0];
  const Term& pivots = factors[1];
  const Term swaps = pivots.is_not(pivots.positions(-1) + 1)("sum.dim_IntList", Ints{-1}, false, DType::int32);
  return {lu("diagonal", 0, -2, -1), 1 - (swaps % 2).to(real_dtype(a.dtype())) * 2, lu, pivots};
}

Tensors det(const Term& a) {
  const Determinant d = factorized(a);
  return {d.diagonal("prod.dim_int", -1) * d.parity, d.lu, d.pivots};
}

Tensors slogdet(const Term& a) {
  const Determinant d = factorized(a);
  return {d.diagonal("sgn")("prod.dim_int", -1) * d.parity, d.diagonal("abs")("log").summed({-1}), d.lu, d.pivots};
}

Results require_success(Builder& b, const Term& info, std::string_view api_name) {
  if (info.dtype() != DType::int32) fail("info {} must be int32", info);
  const bool needs_definite = api_name.find("cholesky") != std::string_view::npos;
  require(b, info.is(0),
          fmt::format("{}: the matrix is {}", api_name, needs_definite ? "not positive definite" : "singular"));
  return {};
}

Tensor logdet(const Term& self) {
  const auto parts = self.results("linalg_slogdet");
  return is_complex(self.dtype()) ? parts[0]("log") + parts[1] : parts[0].is(-1).pick(NAN, parts[1]);
}

}  // namespace

void require_matrices(const Tensor& matrices) {
  if (matrices.rank() < 2) fail("{} must have at least 2 dims", matrices);
  require_arithmetic(matrices.dtype(), Category::floating);
  if (is_half(matrices.dtype())) fail("{} must be in single or double precision", matrices);
}

void require_square(const Term& matrices) {
  require_matrices(matrices);
  require(*matrices.b, matrices.length(-2) == matrices.length(-1), "the matrices {} must be square", matrices);
}

Term with_batch(const Term& matrices, Sizes batch) {
  Shape shape = to_shape(batch);
  shape.append({matrices.length(-2), matrices.length(-1)});
  return matrices.expanded(shape);
}

Term identity_like(const Term& matrices) {
  return matrices.positions(-2).is(matrices.positions(-1)).to(matrices.dtype()).expanded(matrices.shape());
}

Term row_order(const Term& pivots, const Size& rows) {
  Builder& b = *pivots.b;
  if (pivots.dtype() != DType::int32) fail("pivots {} must be int32", pivots);
  require(b, (pivots > 0) & (pivots <= rows), "each pivot must be the number of a row, counted from 1");
  const Term first =
      pivots.of(arange(b, rows, DType::int32)).expanded(with_size(pivots.shape(), pivots.rank() - 1, rows));
  const auto step = [](const Term& k, const Terms& state, const Terms& constants) {
    const Term other = constants[0].at(-1, k).unsqueezed(-1) - 1;
    return Terms{state[0]("gather", -1, swapped(state[0].positions(-1), k, other))};
  };
  return repeat_steps(pivots.length(-1), {first}, {pivots}, step).front();
}

void define_factorizations(Registry& ops) {
  add_declared(ops, "linalg_cholesky_ex", "The Cholesky factor, and the first step that failed or 0.", cholesky_ex);
  add_declared(ops, "linalg_cholesky", "The triangular `L` with `L @ L.mH == self`.",
               [](const Term& self, bool upper) { return self("linalg_cholesky_ex", upper, true); });
  add_declared(ops, "linalg_lu_factor_ex", "`linalg_lu_factor`, and the first pivot that is zero or 0.", lu_factor_ex);
  add_declared(ops, "linalg_lu_factor", "L and U in one matrix, and the swaps of partial pivoting.",
               [](const Term& a, bool pivot) {
                 const auto results = a.results("linalg_lu_factor_ex", {pivot, true});
                 return Tensors{results[0], results[1]};
               });
  add_declared(ops, "lu_unpack", "P, L and U from the results of `linalg_lu_factor`.", lu_unpack);
  add_declared(ops, "linalg_lu", "P, L and U with `P @ L @ U == A`.", [](Builder& b, const Term& a, bool pivot) {
    const auto results = a.results("linalg_lu_factor_ex", {pivot});
    return lu_unpack(b, results[0], results[1], true, true);
  });
  add_declared(ops, "_linalg_det", "`linalg_det`, and the LU factorization that gave it.", det).depends_on_strides =
      true;
  add_each(ops, {"linalg_det", "det"}, "The determinant.", [](const Term& a) { return a("_linalg_det"); });
  add_declared(ops, "_linalg_slogdet", "`linalg_slogdet`, and the LU factorization that gave it.", slogdet)
      .depends_on_strides = true;
  add_each(ops, {"linalg_slogdet", "slogdet"}, "The sign of the determinant, and the logarithm of its size.",
           [](const Term& a) {
             const auto results = a.results("_linalg_slogdet");
             return Tensors{results[0], results[1]};
           });
  add_declared(ops, "_linalg_check_errors", "Refuses if the `info` of a factorization reports a failure.",
               require_success);
  add_declared(ops, "logdet", "The logarithm of the determinant.", logdet);
}

}  // namespace primref
