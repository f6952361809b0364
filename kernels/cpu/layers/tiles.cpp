#include "tiles.h"

#include "support/block_cache.h"

namespace primref::cpu {

template <class T>
void multiply_tile(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes, bool adds) {
  const PanelLoops<T> loops = panel_loops<T>();
  const int64_t parts = divide_up(sizes.depth, loops.depth);
  const int64_t most_depth = divide_up(sizes.depth, parts);
  const bool copies_left = left.column_stride != 1 && sizes.depth > 1;
  const Scratch<T> panel(most_depth * loops.width);
  const Scratch<T> rows(copies_left ? sizes.rows * most_depth : 0);
  for (int64_t k = 0; k < sizes.depth; k += most_depth) {
    const int64_t depth = std::min(most_depth, sizes.depth - k);
    for (int64_t j = 0; copies_left && j < depth; ++j) {
      for (int64_t i = 0; i < sizes.rows; ++i) rows[i * depth + j] = *left.at(i, k + j).data;
    }
    const Matrix<const T> factors = copies_left ? Matrix<const T>{rows.data(), depth, 1} : left.at(0, k);
    for (int64_t j = 0; j < sizes.columns; j += loops.width) {
      const int64_t columns = std::min(loops.width, sizes.columns - j);
      const Matrix<const T> next =
          j + columns < sizes.columns ? right.at(k, j + columns) : right.at(std::min(k + depth, sizes.depth - 1), 0);
      loops.pack(panel.data(), right.at(k, j), depth, columns);
      loops.multiply({out.at(0, j), factors, panel.data(), {sizes.rows, depth, columns}, adds || k > 0, next});
    }
  }
}

template void multiply_tile(Matrix<float>, Matrix<const float>, Matrix<const float>, ProductSizes, bool);
template void multiply_tile(Matrix<double>, Matrix<const double>, Matrix<const double>, ProductSizes, bool);

}  // namespace primref::cpu
