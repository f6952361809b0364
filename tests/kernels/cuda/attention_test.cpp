// primref's own attention kernel, beside the reference in float64.
#include <primref/core/elements.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include <cmath>
#include <random>

#include "host_machine.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

class AttentionRig {
 public:
  explicit AttentionRig(Thresholds thresholds = {}) : backend_(host_machine(thresholds)) {}

  Tensor normal(const Shape& shape, DType dtype = float32) {
    const Tensor tensor = Tensor::on_host(dtype, shape);
    for_each_position(shape, [&](Position at) { Elements(tensor).set(at, normal_(random_)); });
    return tensor;
  }

  /// The largest error. It is infinite unless the elements that are not finite are the reference's.
  double error(const Tensors& operands, bool is_causal = false) {
    const auto attention = [&](Backend& backend, bool widens) {
      EagerBuilder b(backend);
      Args args(4);
      for (size_t i = 0; i < operands.size(); ++i) {
        const Tensor operand = backend.from_host(operands[i]);
        args[i] = widens && is_floating(operand.dtype()) ? cast(b, operand, float64) : operand;
      }
      llvm::append_range(args, Args{0.0, is_causal, Value(), true});
      return values_of<double>(backend.to_host(b("scaled_dot_product_attention", args)));
    };
    const std::vector<double> expected = attention(reference_backend(), true);
    const std::vector<double> actual = attention(backend_, false);
    double largest = 0;
    for (const auto [want, got] : llvm::zip(expected, actual)) {
      if (want == got || (std::isnan(want) && std::isnan(got))) continue;
      largest = std::isfinite(want - got) ? std::max(largest, std::abs(want - got)) : HUGE_VAL;
    }
    return largest;
  }

 private:
  CudaBackend backend_;
  std::mt19937_64 random_{1};
  std::normal_distribution<double> normal_;
};

/// Plain TF32 would be off by a thousand times as much.
constexpr double kFloat32Error = 2e-6;

TEST_CASE("attention is as accurate as float32 in every tiling", "[cuda]") {
  AttentionRig rig;
  const auto [queries, keys, width, value_width] =
      GENERATE(table<int, int, int, int>({{1, 700, 64, 64}, {70, 45, 7, 33}, {300, 270, 16, 8}, {70, 90, 128, 72}}));
  const bool is_causal = GENERATE(false, true);
  CAPTURE(queries, is_causal);
  const Tensors operands{rig.normal({1, 2, queries, width}), rig.normal({1, 1, keys, width}),
                         rig.normal({1, 1, keys, value_width})};
  CHECK(rig.error(operands, is_causal) < kFloat32Error);
}

TEST_CASE("attention reads strided operands, groups of heads and half precision", "[cuda]") {
  AttentionRig rig;
  const DType dtype = GENERATE(float32, float16, bfloat16);
  const int offset = GENERATE(0, 1);
  const Tensor joined = rig.normal({2 * 20 * 64 + 1}, dtype);
  const auto heads = [&](int first, int count) {
    return joined.view({2, count, 20, 8}, {20 * 64, 8, 64, 1}, 8 * first + offset);
  };
  const double limit = dtype == float32 ? kFloat32Error : dtype == float16 ? 0x1p-10 : 0x1p-7;
  CHECK(rig.error({heads(0, 4), heads(4, 2), heads(6, 1), rig.normal({2, 1, 1, 20})}) <= limit);
  const Tensor single = rig.normal({2, 6, 1, 8}, dtype);
  CHECK(rig.error({single, heads(4, 2), heads(6, 2), rig.normal({1, 6, 1, 20})}) <= limit);
  CHECK(rig.error({single, heads(4, 2), heads(6, 2), rig.normal({2, 1, 1, 20})}) <= limit);
}

TEST_CASE("attention treats masked rows, infinities and NaN as the reference does", "[cuda]") {
  AttentionRig rig;
  // With 200 keys, two blocks share each tile.
  const int keys = GENERATE(40, 200);
  const Tensors operands{rig.normal({1, 1, 6, 8}), rig.normal({1, 1, keys, 8}), rig.normal({1, 1, keys, 8}),
                         rig.normal({6, keys})};
  const auto set = [&](int operand, const Ints& at, double value) { Elements(operands[operand]).set(at, value); };
  for (int key = 0; key < keys; ++key) {
    set(3, {0, key}, -HUGE_VAL);
    if (key < keys - 1) set(3, {1, key}, -HUGE_VAL);
  }
  CHECK(rig.error(operands) < kFloat32Error);
  set(2, {0, 0, 3, 2}, HUGE_VAL);
  set(0, {0, 0, 4, 1}, NAN);
  CHECK(rig.error(operands) < kFloat32Error);
  set(1, {0, 0, 9, 5}, -HUGE_VAL);
  CHECK(rig.error(operands) < kFloat32Error);
}

TEST_CASE("the queries whose keys are all masked are computed again after the library", "[cuda]") {
  AttentionRig rig(kEverythingIsLarge);
  const Tensors operands{rig.normal({2, 2, 140, 8}, bfloat16), rig.normal({2, 1, 13, 8}, bfloat16),
                         rig.normal({2, 1, 13, 8}, bfloat16), rig.normal({2, 1, 140, 13}, bfloat16)};
  for (int key = 0; key < 13; ++key) {
    Elements(operands.back()).set({0, 0, 45, key}, -HUGE_VAL);
    Elements(operands.back()).set({1, 0, 139, key}, -largest_finite(bfloat16));
  }
  CHECK(rig.error(operands) <= 0x1p-7);
}

}  // namespace
}  // namespace primref::cuda
