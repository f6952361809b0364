#include "elimination.h"

#include <cmath>
#include <complex>

#include "layers/tiles.h"
#include "support/block_cache.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// Parts of this order are done without products.
constexpr int64_t kSmall = 16;

int64_t first_half(int64_t order) { return divide_up(order / 2, kSmall) * kSmall; }

/// The rows of `to` are contiguous. So are the columns of `from`, if it is real.
template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if constexpr (std::is_floating_point_v<T>) {
    panel_loops<T>().transpose(to, from, rows, columns);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) *to.at(i, j).data = *from.at(i, j).data;
    }
  }
}

template <class T>
T conjugate(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return x;
  } else {
    return std::conj(x);
  }
}

/// The conjugate transpose of a matrix with contiguous rows. A complex one is copied into `room`.
template <class T>
Matrix<const T> adjoint(Matrix<T> a, int64_t rows, int64_t columns, std::vector<T>& room) {
  if constexpr (std::is_floating_point_v<T>) return a.transposed().read_only();
  room.resize(rows * columns);
  for (int64_t i = 0; i < rows; ++i)
    std::transform(a.at(i, 0).data, a.at(i, columns).data, &room[i * columns], conjugate<T>);
  return {room.data(), 1, columns};
}

/// LAPACK ranks complex pivots by the sum of their parts' sizes.
template <class T>
auto rank_of(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return std::fabs(x.real()) + std::fabs(x.imag());
  }
}

template <std::floating_point T>
void subtract_product(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes) {
  multiply_in_tiles<T>(1, sizes, Update::subtract, [&](int64_t /*batch*/) { return Product<T>{out, left, right}; });
}

template <class T>
void subtract_product(Matrix<std::complex<T>> out, Matrix<const std::complex<T>> left,
                      Matrix<const std::complex<T>> right, ProductSizes sizes) {
  const ProductSizes real{sizes.rows, 2 * sizes.depth, 2 * sizes.columns};
  const Scratch<std::complex<T>> rows(sizes.rows * sizes.depth);
  copy_matrix({rows.data(), sizes.depth, 1}, left, sizes.rows, sizes.depth);
  const Scratch<T> squares(real.depth * real.columns);
  for (int64_t k = 0; k < sizes.depth; ++k)
    as_real_rows(&squares[2 * k * real.columns], reinterpret_cast<const T*>(right.at(k, 0).data), real.columns);
  subtract_product<T>({reinterpret_cast<T*>(out.data), 2 * out.row_stride, 1},
                      {reinterpret_cast<const T*>(rows.data()), real.depth, 1}, {squares.data(), real.columns, 1},
                      real);
}

template <class T>
void subtract_multiple(T* line, const T* other, T factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) line[i] -= factor * other[i];
}

/// The operator of `std::complex` tests each product for NaN, which keeps a loop out of vectors.
template <class T>
void subtract_multiple(std::complex<T>* line, const std::complex<T>* other, std::complex<T> factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    line[i] -= std::complex(factor.real() * other[i].real() - factor.imag() * other[i].imag(),
                            factor.real() * other[i].imag() + factor.imag() * other[i].real());
  }
}

template <class T>
void divide(T* line, T divisor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) line[i] /= divisor;
}

template <class T>
void substitute_small(Matrix<const T> a, bool has_unit_diagonal, Matrix<T> x, int64_t order, int64_t columns) {
  for (int64_t i = 0; i < order; ++i) {
    for (int64_t k = 0; k < i; ++k) subtract_multiple(x.at(i, 0).data, x.at(k, 0).data, *a.at(i, k).data, columns);
    if (!has_unit_diagonal) divide(x.at(i, 0).data, *a.at(i, i).data, columns);
  }
}

template <class T>
bool factor_cholesky_small(Matrix<T> a, int64_t order) {
  for (int64_t k = 0; k < order; ++k) {
    T* row = a.at(k, 0).data;
    if (!(std::real(row[k]) > 0)) return false;
    const auto root = std::sqrt(std::real(row[k]));
    row[k] = root;
    for (int64_t j = k + 1; j < order; ++j) row[j] /= root;
    for (int64_t i = k + 1; i < order; ++i) subtract_multiple(a.at(i, i).data, row + i, conjugate(row[i]), order - i);
  }
  return true;
}

/// The columns of this strip are contiguous, and `pivots` count from 0.
template <class T>
void factor_strip(T* strip, int64_t rows, int64_t columns, int32_t* pivots) {
  for (int64_t k = 0; k < columns; ++k) {
    T* column = strip + k * rows;
    int64_t best = k;
    auto largest = rank_of(column[k]);
    for (int64_t i = k + 1; i < rows && !std::isnan(largest); ++i) {
      if (!(rank_of(column[i]) <= largest)) [[unlikely]] {
        largest = rank_of(column[i]);
        best = i;
      }
    }
    pivots[k] = static_cast<int32_t>(best);
    for (int64_t j = 0; j < columns; ++j) std::swap(strip[j * rows + k], strip[j * rows + best]);
    if (column[k] != T()) divide(column + k + 1, column[k], rows - k - 1);
    for (int64_t j = k + 1; j < columns; ++j)
      subtract_multiple(strip + j * rows + k + 1, column + k + 1, strip[j * rows + k], rows - k - 1);
  }
}

template <class T>
struct Elimination {
  /// Factors some columns, from the diagonal down, and swaps whole rows.
  void factor(Range own) const {
    if (own.size() <= kSmall) return factor_small(own);
    const int64_t middle = own.begin + first_half(own.size());
    factor({own.begin, middle});
    eliminate({own.begin, middle}, own.end);
    factor({middle, own.end});
  }

  /// Applies columns that have been factored to those after them, up to `end`.
  void eliminate(Range done, int64_t end) const {
    const Matrix<T> upper = a.at(done.begin, done.end);
    substitute(a.at(done.begin, done.begin).read_only(), {.has_unit_diagonal = true}, upper, done.size(),
               end - done.end);
    if (done.end == rows) return;
    subtract_product(a.at(done.end, done.end), a.at(done.end, done.begin).read_only(), upper.read_only(),
                     {rows - done.end, done.size(), end - done.end});
  }

  void factor_small(Range own) const {
    const int64_t height = rows - own.begin;
    const Matrix<T> corner = a.at(own.begin, own.begin);
    copy_matrix({strip, height, 1}, corner.transposed().read_only(), own.size(), height);
    widest<T, factor_strip<T>>()(strip, height, own.size(), pivots + own.begin);
    for (int64_t k = own.begin; k < own.end; ++k) {
      const int64_t other = own.begin + pivots[k];
      if (other != k) std::swap_ranges(a.at(k, 0).data, a.at(k, columns).data, a.at(other, 0).data);
      pivots[k] = static_cast<int32_t>(other + 1);
    }
    copy_matrix(corner, {strip, 1, height}, height, own.size());
  }

  Matrix<T> a;
  int64_t rows;
  int64_t columns;
  int32_t* pivots;
  T* strip;
};

}  // namespace

template <class T>
void substitute(Matrix<const T> a, Triangle triangle, Matrix<T> x, int64_t order, int64_t columns) {
  if (order <= kSmall) {
    // Read from its last element backwards, an upper triangle is a lower one.
    if (triangle.is_upper) {
      a = {a.at(order - 1, order - 1).data, -a.row_stride, -a.column_stride};
      x = {x.at(order - 1, 0).data, -x.row_stride, 1};
    }
    return widest<T, substitute_small<T>>()(a, triangle.has_unit_diagonal, x, order, columns);
  }
  Range first{0, first_half(order)};
  Range second{first.end, order};
  if (triangle.is_upper) std::swap(first, second);
  substitute(a.at(first.begin, first.begin), triangle, x.at(first.begin, 0), first.size(), columns);
  subtract_product(x.at(second.begin, 0), a.at(second.begin, first.begin), x.at(first.begin, 0).read_only(),
                   {second.size(), first.size(), columns});
  substitute(a.at(second.begin, second.begin), triangle, x.at(second.begin, 0), second.size(), columns);
}

template <class T>
bool factor_cholesky(Matrix<T> a, int64_t order) {
  if (order <= kSmall) return factor_cholesky_small(a, order);
  const int64_t half = first_half(order);
  const int64_t rest = order - half;
  if (!factor_cholesky(a, half)) return false;
  std::vector<T> room;
  const Matrix<T> done = a.at(0, half);
  substitute(adjoint(a, half, half, room), {}, done, half, rest);
  subtract_product(a.at(half, half), adjoint(done, half, rest, room), done.read_only(), {rest, half, rest});
  return factor_cholesky(a.at(half, half), rest);
}

template <class T>
int32_t factor_lu(Matrix<T> a, int64_t rows, int64_t columns, int32_t* pivots) {
  const int64_t steps = std::min(rows, columns);
  const Scratch<T> strip(rows * std::min(steps, kSmall));
  const Elimination<T> elimination{a, rows, columns, pivots, strip.data()};
  elimination.factor({0, steps});
  if (steps < columns) elimination.eliminate({0, steps}, columns);
  for (int32_t k = 0; k < steps; ++k) {
    if (*a.at(k, k).data == T()) return k + 1;
  }
  return 0;
}

template void substitute(Matrix<const float>, Triangle, Matrix<float>, int64_t, int64_t);
template bool factor_cholesky(Matrix<float>, int64_t);
template int32_t factor_lu(Matrix<float>, int64_t, int64_t, int32_t*);
template void substitute(Matrix<const double>, Triangle, Matrix<double>, int64_t, int64_t);
template bool factor_cholesky(Matrix<double>, int64_t);
template int32_t factor_lu(Matrix<double>, int64_t, int64_t, int32_t*);
template void substitute(Matrix<const std::complex<float>>, Triangle, Matrix<std::complex<float>>, int64_t, int64_t);
template bool factor_cholesky(Matrix<std::complex<float>>, int64_t);
template int32_t factor_lu(Matrix<std::complex<float>>, int64_t, int64_t, int32_t*);
template void substitute(Matrix<const std::complex<double>>, Triangle, Matrix<std::complex<double>>, int64_t, int64_t);
template bool factor_cholesky(Matrix<std::complex<double>>, int64_t);
template int32_t factor_lu(Matrix<std::complex<double>>, int64_t, int64_t, int32_t*);

}  // namespace primref::cpu
