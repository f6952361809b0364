// Kernels change their loops when the innermost dims are short.
#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: elementwise ops broadcast over short dims", "[cpu]") {
  Inputs in;
  const std::vector<std::pair<Ints, Ints>> shapes{{{900, 3}, {900, 1}},       {{900, 3}, {3}},
                                                  {{700, 2, 4}, {700, 1, 4}}, {{700, 2, 1}, {1, 5}},
                                                  {{9, 40, 3}, {9, 1, 3}},    {{70, 7, 3, 5}, {70, 1, 3, 1}},
                                                  {{40000, 3}, {40000, 1}}};
  for (const auto& [left, right] : shapes) {
    for (const DType dtype : {float32, bfloat16, int64}) {
      if (left[0] > 1000 && dtype != float32) continue;
      const Tensor x = in.whole_numbers(dtype, left);
      const Tensor y = in.whole_numbers(dtype, right);
      check_exact("sub.Tensor", {y, x});
      check_exact("where.self", {in.mask(right, 0.5), x, y});
    }
  }
  const Tensor gapped = slice(in.b, in.fractions(float32, {900, 2, 5}), 2, 1, 4);
  check_exact("neg", {gapped});
  check_exact("_to_copy", {gapped, float16});
  check_exact("lt.Tensor", {gapped, in.fractions(float32, {900, 1, 1})});
  check_exact("copy_", {gapped, in.fractions(float64, {900, 2, 1})});
  check_exact("copy_", {gapped, transpose(in.b, in.fractions(float32, {900, 3, 2}), 1, 2)});
  check_close("lerp.Tensor", {gapped, in.fractions(float32, {3}), in.fractions(float32, {900, 1, 1})}, 1e-6);
}

TEST_CASE("cpu: reductions and scans over short dims", "[cpu]") {
  Inputs in;
  const Tensor x = in.whole_numbers(float32, {2500, 2, 3, 4});
  for (const Ints& dims : {Ints{0, 2}, Ints{0, 3}, Ints{2}, Ints{1, 3}}) {
    check_close("sum.dim_IntList", {x, dims}, 0);
    check_close("amax", {x, dims}, 0);
  }
  for (const int64_t dim : {1, 3}) {
    check_close("cumsum", {x, dim}, 0);
    check_close("cummax", {x, dim}, 0);
  }
}

}  // namespace primref::cpu::testing
