// The windows of a pool, whether it slides or adapts to the size of its result.
#pragma once

#include <primref/graph/op.h>

#include <array>
#include <vector>

#include "grid.h"

namespace primref::cpu {

/// The windows along one axis.
struct Windows {
  int64_t inputs = 1;
  /// For each window, a range of inputs without the padding. Every `step`-th of them belongs to the window.
  std::vector<Range> ranges{{0, 1}};
  int64_t step = 1;
  /// Absent for an adaptive pool.
  std::optional<Axis> sliding;

  int64_t count() const { return std::ssize(ranges); }
};

/// For each spatial dim, made up to three.
using PoolWindows = std::array<Windows, 3>;

/// For a call of `max_pool2d`, `adaptive_max_pool2d` or one of their like.
PoolWindows windows_of(const Call& call);

}  // namespace primref::cpu
