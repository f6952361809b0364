#include "elimination.h"

#include <cmath>

#include "layers/tiles.h"
#include "support/block_cache.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// Parts of this order are done without products.
constexpr int64_t kSmall = 16;

int64_t first_half(int64_t order) { return divide_up(order / 2, kSmall) * kSmall; }

template <class T>
void subtract_product(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes) {
  multiply_in_tiles<T>(1, sizes, Update::subtract, [&](int64_t /*batch*/) { return Product<T>{out, left, right}; });
}

template <class T>
void subtract_multiple(T* line, const T* other, T factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) line[i] -= factor * other[i];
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
    if (!(row[k] > 0)) return false;
    row[k] = std::sqrt(row[k]);
    for (int64_t j = k + 1; j < order; ++j) row[j] /= row[k];
    for (int64_t i = k + 1; i < order; ++i) subtract_multiple(a.at(i, i).data, row + i, row[i], order - i);
  }
  return true;
}

/// The columns of this strip are contiguous, and `pivots` count from 0.
template <class T>
void factor_strip(T* strip, int64_t rows, int64_t columns, int32_t* pivots) {
  for (int64_t k = 0; k < columns; ++k) {
    T* column = strip + k * rows;
    int64_t best = k;
    T largest = std::fabs(column[k]);
    for (int64_t i = k + 1; i < rows && !std::isnan(largest); ++i) {
      if (!(std::fabs(column[i]) <= largest)) [[unlikely]] {
        largest = std::fabs(column[i]);
        best = i;
      }
    }
    pivots[k] = static_cast<int32_t>(best);
    for (int64_t j = 0; j < columns; ++j) std::swap(strip[j * rows + k], strip[j * rows + best]);
    if (column[k] != 0) divide(column + k + 1, column[k], rows - k - 1);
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
    const auto transpose = panel_loops<T>().transpose;
    const int64_t height = rows - own.begin;
    const Matrix<T> corner = a.at(own.begin, own.begin);
    transpose({strip, height, 1}, corner.transposed().read_only(), own.size(), height);
    widest<T, factor_strip<T>>()(strip, height, own.size(), pivots + own.begin);
    for (int64_t k = own.begin; k < own.end; ++k) {
      const int64_t other = own.begin + pivots[k];
      if (other != k) std::swap_ranges(a.at(k, 0).data, a.at(k, columns).data, a.at(other, 0).data);
      pivots[k] = static_cast<int32_t>(other + 1);
    }
    transpose(corner, {strip, 1, height}, height, own.size());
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
  substitute(a.transposed().read_only(), {}, a.at(0, half), half, rest);
  const Matrix<const T> done = a.at(0, half).read_only();
  subtract_product(a.at(half, half), done.transposed(), done, {rest, half, rest});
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
    if (*a.at(k, k).data == 0) return k + 1;
  }
  return 0;
}

template void substitute(Matrix<const float>, Triangle, Matrix<float>, int64_t, int64_t);
template void substitute(Matrix<const double>, Triangle, Matrix<double>, int64_t, int64_t);
template bool factor_cholesky(Matrix<float>, int64_t);
template bool factor_cholesky(Matrix<double>, int64_t);
template int32_t factor_lu(Matrix<float>, int64_t, int64_t, int32_t*);
template int32_t factor_lu(Matrix<double>, int64_t, int64_t, int32_t*);

}  // namespace primref::cpu
