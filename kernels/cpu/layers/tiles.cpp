#include "tiles.h"

#include "support/block_cache.h"

namespace primref::cpu {
namespace {

template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns, bool negates) {
  if (from.row_stride == 1) {
    panel_loops<T>().transpose(to, from, rows, columns);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      T* row = to.at(i, 0).data;
      if (from.column_stride == 1) std::copy_n(from.at(i, 0).data, columns, row);
      for (int64_t j = 0; from.column_stride != 1 && j < columns; ++j) row[j] = *from.at(i, j).data;
    }
  }
  if (!negates) return;
#pragma omp simd
  for (int64_t i = 0; i < rows * columns; ++i) to.data[i] = -to.data[i];
}

}  // namespace

template <class T>
void multiply_tile(Matrix<T> out, Matrix<const T> left, Matrix<const T> right, ProductSizes sizes, Update update) {
  const PanelLoops<T> loops = panel_loops<T>();
  const int64_t parts = divide_up(sizes.depth, loops.depth);
  const int64_t most_depth = divide_up(sizes.depth, parts);
  const bool copies_left = (left.column_stride != 1 && sizes.depth > 1) || update == Update::subtract;
  const Scratch<T> panel(most_depth * loops.width);
  const Scratch<T> rows(copies_left ? sizes.rows * most_depth : 0);
  for (int64_t k = 0; k < sizes.depth; k += most_depth) {
    const int64_t depth = std::min(most_depth, sizes.depth - k);
    if (copies_left)
      copy_matrix<T>({rows.data(), depth, 1}, left.at(0, k), sizes.rows, depth, update == Update::subtract);
    const Matrix<const T> factors = copies_left ? Matrix<const T>{rows.data(), depth, 1} : left.at(0, k);
    for (int64_t j = 0; j < sizes.columns; j += loops.width) {
      const int64_t columns = std::min(loops.width, sizes.columns - j);
      const Matrix<const T> next =
          j + columns < sizes.columns ? right.at(k, j + columns) : right.at(std::min(k + depth, sizes.depth - 1), 0);
      loops.pack(panel.data(), right.at(k, j), depth, columns);
      loops.multiply(
          {out.at(0, j), factors, panel.data(), {sizes.rows, depth, columns}, update != Update::set || k > 0, next});
    }
  }
}

template <class T>
void multiply_in_tiles(int64_t count, ProductSizes sizes, Update update, llvm::function_ref<Product<T>(int64_t)> nth) {
  // So many rows of the left operand stay in a core's own cache. Each tile copies its columns of the right one.
  constexpr int64_t kTileRows = 44 * kPanelRows;
  // With few rows, reading the right operand takes longer than multiplying.
  const int threads = threads_for_products(count * std::max(sizes.rows, 4 * kPanelRows) * sizes.depth * sizes.columns);
  const int64_t wanted = divide_up(tiles_for(threads), count);
  // Tiles are made of groups of rows, and of panels.
  const int64_t width = panel_loops<T>().width;
  const Range groups{0, divide_up(sizes.rows, kPanelRows)};
  const Range panels{0, divide_up(sizes.columns, width)};
  const int64_t across = std::min(divide_up(wanted, divide_up(sizes.rows, kTileRows)), panels.size());
  const int64_t down = std::clamp(divide_up(wanted, across), divide_up(sizes.rows, kTileRows), groups.size());
  run_tasks(count * down * across, threads, [&](int64_t tile) {
    const Product<T> whole = nth(tile / (down * across));
    const Range i = groups.part(tile / across % down, down).scaled(kPanelRows, sizes.rows);
    const Range j = panels.part(tile % across, across).scaled(width, sizes.columns);
    const Matrix<T> out = whole.out.at(i.begin, j.begin);
    for (int64_t row = 0; whole.bias != nullptr && row < i.size(); ++row)
      std::copy_n(whole.bias + j.begin, j.size(), out.at(row, 0).data);
    multiply_tile<T>(out, whole.left.at(i.begin, 0), whole.right.at(0, j.begin), {i.size(), sizes.depth, j.size()},
                     whole.bias != nullptr ? Update::add : update);
  });
}

template void multiply_tile(Matrix<float>, Matrix<const float>, Matrix<const float>, ProductSizes, Update);
template void multiply_tile(Matrix<double>, Matrix<const double>, Matrix<const double>, ProductSizes, Update);
template void multiply_in_tiles(int64_t, ProductSizes, Update, llvm::function_ref<Product<float>(int64_t)>);
template void multiply_in_tiles(int64_t, ProductSizes, Update, llvm::function_ref<Product<double>(int64_t)>);

}  // namespace primref::cpu
