// The layouts that lead a product, a convolution or a transform to a library, to a copy, or to a plain kernel.
#include "cuda/libraries/libraries.h"

#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

TEST_CASE("products take operands in any layout", "[cuda]") {
  Rig rig;
  const DType dtype = GENERATE(int8, int64, bfloat16, float32, float64, complex64);
  const Tensor memory = rig.values(dtype, {2000});
  const Tensor right = rig.values(dtype, {3, 7, 20});
  for (const Shape& strides : {Shape{140, 7, 1}, Shape{200, 1, 23}, Shape{0, 9, 1}, Shape{0, 14, 2}, Shape{1, 0, 3}}) {
    CAPTURE(dtype, describe(strides));
    CHECK(rig.disagreement("bmm", {memory.view({3, 20, 7}, strides, 1), right}).empty());
    CHECK(rig.launches<PlainProduct>().size() == (is_exact(dtype) ? 1 : 0));
  }
  CHECK(rig.disagreement("mm", {rig.values(dtype, {4, 0}), rig.values(dtype, {0, 5})}).empty());
}

TEST_CASE("a bias is added before a sum is rounded", "[cuda]") {
  Rig rig;
  const DType dtype = GENERATE(int32, bfloat16, complex128);
  const auto large = [&](const Shape& shape) { return rig.values(dtype, shape, -50, 50); };
  CHECK(rig.disagreement("addmm", {large({9}), large({8, 30}), large({30, 9})}).empty());
  CHECK(rig.disagreement("addmm", {large({9}), large({8, 0}), large({0, 9})}).empty());
  CHECK(rig.disagreement("linear", {large({2, 4, 30}), large({9, 30}), large({18}).view({9}, {2}, 1)}).empty());
  if (is_complex(dtype)) return;
  const Ints ones{1};
  CHECK(rig.disagreement("convolution",
                         {large({2, 4, 9}), large({6, 2, 3}), large({6}), ones, ones, ones, false, Ints{0}, 2})
            .empty());
}

TEST_CASE("a convolution that cuDNN does not take runs in a plain kernel", "[cuda]") {
  Rig rig;
  const DType dtype = GENERATE(int64, float16, float64);
  const Tensor input = rig.values(dtype, {2, 5, 6, 4}).view({2, 4, 5, 6}, {120, 1, 24, 4}, 0);
  const auto plain_launches = [&](int64_t output_padding) {
    const Args args{input,
                    rig.values(dtype, {4, 3, 2, 3}),
                    rig.values(dtype, {6}),
                    Ints{2, 1},
                    Ints{1, 0},
                    Ints{1, 3},
                    true,
                    Ints{1, output_padding},
                    2};
    CHECK(rig.disagreement("convolution", args).empty());
    return rig.launches<PlainConvolution>().size();
  };
  CHECK(plain_launches(0) == (is_exact(dtype) ? 1 : 0));
  // No plain convolution has this as its gradient.
  CHECK(plain_launches(2) == 1);
}

TEST_CASE("transforms over more dims than cuFFT takes run in rounds", "[cuda]") {
  Rig rig;
  // Transforms of 2 or 4 whole numbers are exact.
  const auto signals = [&](DType dtype) {
    return rig.values(dtype, {385}).view({2, 4, 3, 2, 4, 2}, {1, 96, 2, 48, 6, 24}, 1);
  };
  const Ints dims{5, 0, 3, 1, 4};
  CHECK(rig.disagreement("_fft_c2c", {signals(complex64), dims, 2, false}).empty());
  CHECK(rig.disagreement("_fft_r2c", {signals(float64), dims, 0, true}).empty());
  CHECK(rig.disagreement("_fft_c2r", {signals(complex128), dims, 2, 4}).empty());
}

TEST_CASE("equal problems share one call, and other layouts do not", "[cuda]") {
  const std::unique_ptr<Machine> machine = host_machine();
  const auto prepared = [&](const Shape& strides, int64_t alignment) {
    const Tensor square = Tensor::fresh(float32, {4, 4});
    return machine->libraries().prepare(
        ProductProblem{square, Tensor::fresh(float32, {4, 4}, strides), square, {}, alignment});
  };
  REQUIRE(prepared({4, 1}, 16) != nullptr);
  CHECK(prepared({4, 1}, 16) == prepared({4, 1}, 16));
  CHECK(prepared({4, 1}, 16) != prepared({4, 1}, 4));
  CHECK(prepared({4, 1}, 16) != prepared({1, 4}, 16));
  CHECK(prepared({2, 1}, 16) == nullptr);
}

}  // namespace
}  // namespace primref::cuda
