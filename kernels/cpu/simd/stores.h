// Copies finished sums into a result, and applies a layer's norm, residual and activation on the way.
#pragma once

#include <llvm/ADT/ArrayRef.h>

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

/// One vector of a filter's sums: where its first term lies in the grids, and where the vector goes in the row.
struct Piece {
  int64_t position;
  int64_t output;
};

/// A product of one row, which needs no panel. A sum is `start + sum(factors[k] * grids[offsets[k] + position])`.
template <class T>
struct FilterSums {
  T start;
  const T* factors;
  const T* grids;
  llvm::ArrayRef<int64_t> offsets;
  llvm::ArrayRef<Piece> pieces;
  /// What the next call will need. It is fetched along the way.
  llvm::ArrayRef<T> upcoming;
};

template <class T>
struct StoreLoops {
  void (*store)(const Finish<T>& finish, Matrix<const T> sums, int64_t rows, int64_t columns);
  /// How many columns a piece has.
  int64_t piece_width;
  void (*filter)(const Finish<T>& finish, const FilterSums<T>& sums);
};

/// For float and double. A piece is no wider than `line`.
template <class T>
StoreLoops<T> store_loops(int64_t line);

}  // namespace primref::cpu
