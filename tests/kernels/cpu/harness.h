// Seeded inputs, and comparisons of the CPU backend with the reference.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <primref/core/elements.h>
#include <primref/kernels/cpu/backend.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include "support/catch.h"

namespace primref::cpu::testing {

enum class Spread : uint8_t { even, skewed, with_negatives };

/// Each tensor starts one element into its storage and ends one short, so it is unaligned and has guards.
class Inputs {
 public:
  /// Any bytes at all, or 0 and 1 for bool.
  Tensor bits(DType dtype, const Ints& shape);
  /// Small integers, whose sums are exact in any order.
  Tensor whole_numbers(DType dtype, const Ints& shape);
  /// Floats whose sums depend on the order. Other dtypes get whole numbers.
  Tensor fractions(DType dtype, const Ints& shape);
  /// Fractions, with some NaNs, infinities and zeros of both signs.
  Tensor special_values(DType dtype, const Ints& shape);
  Tensor ids(DType dtype, const Ints& shape, int64_t extent, Spread spread = Spread::even);
  Tensor mask(const Ints& shape, double density);

  /// For views and conversions.
  EagerBuilder b{reference_backend()};

 private:
  Tensor generate(DType dtype, const Ints& shape, llvm::function_ref<double()> next);
  uint64_t random();
  double uniform() { return static_cast<double>(random() >> 11) * 0x1p-53; }

  uint64_t state_ = 1;
};

/// Every second element of each of the last dim's lines.
Tensor every_other(const Tensor& tensor);

/// Runs `work` on each Highway target of the machine, with 1, 2, 3 and 8 threads.
void in_each_setting(llvm::function_ref<void(Builder&)> work);

/// In each setting, a kernel gives the reference's bits, in all of the storage that it writes to.
void check_exact(std::string_view op, const Args& args);
/// Each value is NaN with the reference's or lies within `tolerance` of it, and the threads don't change its bits.
void check_close(std::string_view op, const Args& args, double tolerance);
/// In each setting, the op is refused in the reference's words, and its first argument keeps its bits.
void check_refused(std::string_view op, const Args& args);

}  // namespace primref::cpu::testing
