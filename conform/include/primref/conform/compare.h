#pragma once

#include <primref/core/elements.h>

namespace primref {

/// Two floating values are close if `|actual - expected| <= atol + rtol * |expected|`. NaN equals NaN, and integers
/// and bools are always exact.
struct Tolerance {
  double rtol = 0;
  double atol = 0;

  /// For whole models, whose errors grow from op to op.
  static Tolerance for_models(DType dtype);
};

/// Whether the elements at a position agree.
using Agreement = llvm::function_ref<bool(Position, const std::byte* expected, const std::byte* actual)>;

bool is_close(const std::byte* expected, const std::byte* actual, DType dtype, Tolerance tolerance);

/// For two host tensors: how they differ in dtype, shape or values, or nothing. Elements with equal bits always agree.
std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Agreement agrees);
std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Tolerance tolerance = {});

}  // namespace primref
