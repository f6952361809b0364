#pragma once

#include <primref/core/dtype.h>

#include <cmath>

namespace primref {

/// `nms` compares overlaps with its threshold in double. To compare them with this, in their own dtype, gives the same.
inline double overlap_bound(double threshold, DType dtype) {
  if (dtype == DType::float64) return threshold;
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -HUGE_VALF) : nearest;
}

}  // namespace primref
