// Copies finished sums into a result, and applies a layer's norm, residual and activation on the way.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <array>
#include <cmath>

#include "panels.h"

namespace primref::cpu {

/// `y = (x - center) * scale + shift`. By default it changes no bit.
template <class T>
struct Affine {
  T center = 0;
  T scale = 1;
  T shift = -0.0F;
};

/// `to = clamp(map(sums) + residual, low, high)`, for contiguous rows that are `pitch` apart.
template <class T>
struct Finish {
  T* to;
  int64_t pitch;
  /// Row `i` takes `maps[i * map_stride]`.
  const Affine<T>* maps;
  int64_t map_stride;
  /// Laid out as `to` is, or null.
  const T* residual = nullptr;
  T low = -INFINITY;
  T high = INFINITY;

  Finish at(int64_t row, int64_t column) const {
    const int64_t place = row * pitch + column;
    return {to + place, pitch, maps + row * map_stride, map_stride, residual != nullptr ? residual + place : nullptr,
            low,        high};
  }
};

template <class T>
using StoreLoop = void (*)(const Finish<T>& finish, Matrix<const T> sums, int64_t rows, int64_t columns);

/// For float and double.
template <class T>
StoreLoop<T> store_loop();

/// How many vectors a tall tile of a filter's sums has.
inline constexpr int64_t kTileVectors = 7;

/// Where a tile's first vector has its first term in the grids, and where that vector goes in the filter's row.
struct FilterTile {
  int64_t position;
  int64_t output;
};

/// Taps that lie as far apart in the grids as the vectors of a tile do.
struct TapColumn {
  /// Of the first tap.
  int64_t offset;
  std::array<int64_t, 3> taps{};
  size_t count = 0;
};

/// A product of one row, which needs no panel.
template <class T>
struct FilterSums {
  T start;
  /// One for each tap.
  const T* factors;
  const T* grids;
  llvm::ArrayRef<TapColumn> columns;
  llvm::ArrayRef<FilterTile> tiles;
  /// From one vector of a tile to the next, in the grids and in the result.
  int64_t pitch;
  int64_t output_pitch;
  /// It is fetched along the way.
  llvm::ArrayRef<T> upcoming;
};

template <class T>
struct FilterLoop {
  /// The size of its tiles.
  int64_t vectors;
  int64_t lanes;
  void (*run)(const Finish<T>& finish, const FilterSums<T>& sums);
};

/// For float and double. A vector is no wider than `line`, and a tile has one vector unless it is tall.
template <class T>
FilterLoop<T> filter_loop(int64_t line, bool is_tall);

}  // namespace primref::cpu
