// Copies finished sums into a result, and applies a layer's norm, residual and activation on the way.
#pragma once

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

/// `to = clamp(map(from) + residual, low, high)`, for matrices with contiguous rows that don't overlap.
template <class T>
struct Store {
  Matrix<T> to;
  Matrix<const T> from;
  int64_t rows;
  int64_t columns;
  /// Row `i` takes `maps[i * map_stride]`.
  const Affine<T>* maps;
  int64_t map_stride;
  /// Laid out as `to` is, or null.
  const T* residual = nullptr;
  T low = -INFINITY;
  T high = INFINITY;
};

/// For float and double.
template <class T>
auto store_loop() -> void (*)(const Store<T>&);

}  // namespace primref::cpu
