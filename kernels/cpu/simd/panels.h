// The innermost loops of a matrix product, whose right operand is copied into panels a few vectors wide. Each element
// of a result adds its terms in order, so its bits don't depend on how the product is cut into tiles.
#pragma once

#include <cstdint>

namespace primref::cpu {

/// Rows of the left operand are best taken in multiples of this.
inline constexpr int64_t kPanelRows = 6;

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride;

  Matrix at(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix<const T> read_only() const { return {data, row_stride, column_stride}; }
};

template <class T>
struct Finish;

struct ProductSizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// `out = left * panel`, or `out += left * panel`. The rows of `left` and of `out` are contiguous.
template <class T>
struct PanelProduct {
  Matrix<T> out;
  Matrix<const T> left;
  const T* panel;
  ProductSizes sizes;
  bool adds;
  /// What the next panel will be read from. It is fetched along the way.
  Matrix<const T> upcoming;
  /// Unless it adds: a number for each row of `out` to start from, or null for zeros.
  const T* starts = nullptr;
  /// If there is one, the sums go there and not to `out`. The panel must then be full.
  const Finish<T>* finish = nullptr;
};

template <class T>
struct PanelLoops {
  /// How many columns a panel has.
  int64_t width;
  /// So many rows of a panel stay in the first-level cache.
  int64_t depth;
  /// Fills `depth` rows of a panel, with zeros as far beyond `columns` as `multiply` reads.
  void (*pack)(T* panel, Matrix<const T> right, int64_t depth, int64_t columns);
  /// The same, with row `k` at `first + offsets[k]`. Columns beyond a panel's go to the panels that follow it.
  void (*pack_rows)(T* panel, const T* first, const int64_t* offsets, int64_t depth, int64_t columns);
  void (*multiply)(const PanelProduct<T>&);
  /// Copies contiguous rows that are no wider than a panel.
  void (*copy)(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);
  /// Copies a matrix with contiguous columns into one with contiguous rows.
  void (*transpose)(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);
  /// A product of one row with some rows of a panel: `out[j] = sum(factors[k] * panel[offsets[k] + j])`.
  void (*combine)(T* out, const T* factors, const T* panel, const int64_t* offsets, int64_t depth);
};

/// For float and double, and for int32_t. There each element of a factor is a pair of 16-bit integers, which stand for
/// two terms.
template <class T>
PanelLoops<T> panel_loops();

}  // namespace primref::cpu
