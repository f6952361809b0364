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
};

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
};

template <class T>
struct PanelLoops {
  /// How many columns a panel has.
  int64_t width;
  /// So many rows of a panel stay in the first-level cache.
  int64_t depth;
  /// Fills `depth` rows of a panel, with zeros as far beyond `columns` as `multiply` reads.
  void (*pack)(T* panel, Matrix<const T> right, int64_t depth, int64_t columns);
  void (*multiply)(const PanelProduct<T>&);
};

/// For float and double.
template <class T>
PanelLoops<T> panel_loops();

}  // namespace primref::cpu
