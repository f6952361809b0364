// The factorizations and solvers. Where one fails, its rule words the refusal or gives the values.
#include <primref/prims/prims.h>
#include <primref/prims/rewrite.h>

#include <atomic>
#include <complex>

#include "elimination.h"
#include "kernels.h"
#include "layers/tiles.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

/// A contiguous copy of `matrices`, broadcast to `shape`.
Tensor working_copy(Builder& b, const Tensor& matrices, Sizes shape) {
  Tensor copy = backend().allocate_for(Tensor::fresh(matrices.dtype(), shape));
  copy_(b, copy, matrices);
  return copy;
}

/// `tensor`, broadcast to the batch dims of `like`. Those become one dim, before so many of its own.
Tensor as_batch(Builder& b, const Tensor& tensor, size_t own_rank, const Tensor& like) {
  const Sizes batch = Sizes(like.shape()).drop_back(2);
  const Sizes own = Sizes(tensor.shape()).take_back(own_rank);
  Shape whole = to_shape(batch);
  whole.append(own.begin(), own.end());
  return reshape(b, expand(b, tensor, whole), with_new_dim(own, 0, product(batch)));
}

/// Calls `work(i, matrix)` for each matrix of a contiguous tensor. Threads share the matrices, or else the products.
template <class Work>
void for_each_matrix(const Tensor& matrices, Work work) {
  const int64_t rows = matrices.shape().end()[-2].value();
  const int64_t columns = matrices.shape().back().value();
  const auto run = [&]<class T>(T* first) {
    parallel_for(matrices.numel().value() / (rows * columns), rows * columns * (rows + kPanelRows), [&](Range some) {
      for (int64_t i = some.begin; i < some.end; ++i) work(i, Matrix<T>{first + i * rows * columns, columns, 1});
    });
  };
  if (matrices.dtype() == DType::complex64) return run(matrices.data_as<std::complex<float>>());
  if (matrices.dtype() == DType::complex128) return run(matrices.data_as<std::complex<double>>());
  matrices.dtype() == DType::float32 ? run(matrices.data_as<float>()) : run(matrices.data_as<double>());
}

void leave_to_rule(Call& call) { call.results = apply_rule(call, call.op.rule); }

void cholesky_kernel(Call& call, Builder& b, const Result& out, const Tensor& self, bool upper) {
  const Tensor factors = working_copy(b, upper ? self : transposed(self), self.shape());
  const int64_t order = self.shape().back().value();
  std::atomic<bool> has_failed = false;
  for_each_matrix(factors, [&](int64_t /*i*/, auto matrix) {
    if (!factor_cholesky(matrix, order)) has_failed = true;
    for (int64_t row = 1; row < order; ++row) std::fill_n(matrix.at(row, 0).data, row, 0);
  });
  if (has_failed) return leave_to_rule(call);
  copy_(b, out, upper ? factors : transposed(factors));
  const Tensor& info = call.results[1].tensor();
  std::fill_n(info.data_as<int32_t>(), info.numel().value(), 0);
}

void lu_kernel(Call& call, Builder& b, const Result& out, const Tensor& a, bool /*pivot*/, bool check_errors) {
  const Tensor factors = working_copy(b, a, a.shape());
  const int64_t rows = a.shape().end()[-2].value();
  const int64_t columns = a.shape().back().value();
  std::atomic<bool> is_singular = false;
  write_packed(b, call.results[1].tensor(), DType::int32, [&](const Tensor& pivots) {
    write_packed(b, call.results[2].tensor(), DType::int32, [&](const Tensor& info) {
      for_each_matrix(factors, [&](int64_t i, auto matrix) {
        int32_t* own = pivots.data_as<int32_t>() + i * std::min(rows, columns);
        info.data_as<int32_t>()[i] = factor_lu(matrix, rows, columns, own);
        if (info.data_as<int32_t>()[i] != 0) is_singular = true;
      });
    });
  });
  is_singular&& check_errors ? leave_to_rule(call) : copy_(b, out, factors);
}

void triangular_kernel(Builder& b, const Result& out, const Tensor& self, const Tensor& rhs, bool upper, bool left,
                       bool unitriangular) {
  const auto as_left = [&](const Tensor& matrices) { return left ? matrices : transposed(matrices); };
  const Tensor solutions = working_copy(b, as_left(rhs), as_left(out).shape());
  const Tensor triangles = as_batch(b, as_left(self), 2, out);
  for_each_matrix(solutions, [&]<class T>(int64_t i, Matrix<T> x) {
    substitute(matrix_of<const T>(triangles, i), {upper == left, unitriangular}, x, triangles.size(1).value(),
               x.row_stride);
  });
  copy_(b, as_left(out), solutions);
}

void lu_solve_kernel(Call& call, Builder& b, const Result& out, const Tensor& lu, const Tensor& given_pivots,
                     const Tensor& rhs) {
  const int64_t order = lu.shape().back().value();
  if (!backend().in_range(given_pivots, 1, order + 1)) return leave_to_rule(call);
  const Tensor solutions = working_copy(b, rhs, out.shape());
  const Tensor factors = as_batch(b, lu, 2, out);
  const Tensor pivots = packed(b, as_batch(b, given_pivots, 1, out), DType::int32);
  for_each_matrix(solutions, [&]<class T>(int64_t i, Matrix<T> x) {
    const int64_t columns = x.row_stride;
    for (int64_t k = 0; k < order; ++k) {
      const int64_t other = pivots.data_as<int32_t>()[i * order + k] - 1;
      if (other != k) std::swap_ranges(x.at(k, 0).data, x.at(k, columns).data, x.at(other, 0).data);
    }
    substitute(matrix_of<const T>(factors, i), {.has_unit_diagonal = true}, x, order, columns);
    substitute(matrix_of<const T>(factors, i), {.is_upper = true}, x, order, columns);
  });
  copy_(b, out, solutions);
}

bool solves_plainly(const Call& call) {
  return has_elements(call) && unpack<bool>(call.named("left")) && !unpack<bool>(call.named("adjoint"));
}

}  // namespace

void add_linear_systems(AddKernel add) {
  add("linalg_cholesky_ex", {.run = cholesky_kernel, .accepts = has_elements});
  add("linalg_lu_factor_ex", {.run = lu_kernel, .accepts = has_elements});
  add("linalg_solve_triangular", {.run = triangular_kernel, .accepts = has_elements});
  add("linalg_lu_solve", {.run = lu_solve_kernel, .accepts = solves_plainly});
}

}  // namespace primref::cpu
