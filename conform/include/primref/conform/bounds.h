// How far a correct backend's values may lie from the reference's.
#pragma once

#include <primref/conform/case.h>
#include <primref/core/elements.h>

namespace primref {

/// A backend's own accuracy for an op. For a prim it takes the place of the default, also within other ops.
struct BoundOverride {
  /// A family: "exp".
  std::string op;
  /// Of the result. Any, if left out.
  std::optional<DType> dtype;
  double ulps = 0;
  double atol = 0;
  /// In half precision, the op may round each step of its rule to that, where the rule keeps float32.
  bool rounds_each_step = false;
};

/// Works out each result element's bound from the arguments: it runs the call on the reference, and carries an error
/// beside each value through every prim.
class Bounds {
 public:
  /// The call must be valid.
  explicit Bounds(const Invocation& call, llvm::ArrayRef<BoundOverride> overrides = {});
  /// For a backend that may read and write any subnormal number as zero.
  Bounds(const Invocation& call, llvm::ArrayRef<BoundOverride> overrides, bool flushes_subnormals);

  /// Whether element `at` of a result may be `actual`, where `expected` was recorded and has the same dtype.
  bool admits(size_t result, Position at, const std::byte* expected, const std::byte* actual, DType dtype) const;

  using Element = std::array<std::byte, sizeof(Complex)>;

 private:
  /// For each result, as float64: 0 for moved data, a distance for computed data, or -1 - i for `contenders_[i]`.
  Tensors errors_;
  std::vector<std::vector<Element>> contenders_;
};

/// Equal bits, or NaN in both.
bool is_same_element(const std::byte* a, const std::byte* b, DType dtype);

}  // namespace primref
