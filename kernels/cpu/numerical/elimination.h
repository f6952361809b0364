// Triangular solves and factorizations of one matrix, for float and double, real or `std::complex`. Each halves its
// matrix until the parts are small, so nearly all of the work is matrix products. The rows of what they write are
// contiguous.
#pragma once

#include "simd/panels.h"

namespace primref::cpu {

struct Triangle {
  bool is_upper = false;
  bool has_unit_diagonal = false;
};

/// Replaces `x`, which has `order` rows, by `inverse(a) * x`. It reads nothing of `a` outside the triangle.
template <class T>
void substitute(Matrix<const T> a, Triangle triangle, Matrix<T> x, int64_t order, int64_t columns);

/// Replaces the upper triangle of `a` by its Cholesky factor, and spoils the rest. False if `a` is not positive
/// definite.
template <class T>
bool factor_cholesky(Matrix<T> a, int64_t order);

/// Replaces `a` by L and U, with partial pivoting. Returns the first step whose pivot is zero, or 0. Steps and `pivots`
/// count from 1.
template <class T>
int32_t factor_lu(Matrix<T> a, int64_t rows, int64_t columns, int32_t* pivots);

}  // namespace primref::cpu
