#pragma once

#include <primref/core/tensor.h>

namespace primref {

/// Two floating values are close if `|actual - expected| <= atol + rtol * |expected|`. NaN equals NaN, and integers
/// and bools are always exact.
struct Tolerance {
  double rtol = 0;
  double atol = 0;

  /// For whole models, whose errors grow from op to op.
  static Tolerance for_models(DType dtype);
};

/// For two host tensors: how they differ in dtype, shape or values, or nothing.
std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Tolerance tolerance = {});

}  // namespace primref
