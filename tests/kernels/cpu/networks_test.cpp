// The kernels for convolutions, activations, normalizations and pooling.
#include <primref/refs/refs.h>

#include "harness.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

/// A ref without a kernel would only be compared with itself.
void check_kernel(std::string_view op, const Args& args, double tolerance) {
  EagerBuilder reference(reference_backend());
  REQUIRE(backend().kernel_for(Call(reference, builtin_ops().at(op), args)) != nullptr);
  check_close(op, args, tolerance);
}

Tensor channels_last(Inputs& in, const Tensor& images) { return clone(in.b, images, MemoryFormat::channels_last); }

}  // namespace

TEST_CASE("cpu: convolutions take any geometry and repeat", "[cpu]") {
  Inputs in;
  const auto check = [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Ints& stride,
                        const Ints& padding, const Ints& dilation, bool transposed = false, int64_t groups = 1) {
    check_exact("convolution", {x, weight, bias, stride, padding, dilation, transposed, Ints{stride[0] - 1}, groups});
  };
  for (const DType dtype : {float32, float64, bfloat16}) {
    const Tensor x = in.whole_numbers(dtype, {2, 4, 7, 9});
    const Tensor weight = in.whole_numbers(dtype, {4, 2, 3, 2});
    const Tensor bias = every_other(in.whole_numbers(dtype, {8}));
    for (const bool transposed : {false, true}) {
      check(x, weight, bias, {2, 3}, {1, 3}, {2, 1}, transposed, 2);
      check(channels_last(in, x), weight, {}, {1}, {0, 1}, {1, 3}, transposed, 2);
      check(x, in.whole_numbers(dtype, {4, 4, 1, 1}), bias, {1}, {0}, {1}, transposed);
      check(in.whole_numbers(dtype, {1, 2, 4, 3, 5}), in.whole_numbers(dtype, {2, 2, 2, 3, 2}), {}, {2}, {1}, {1},
            transposed);
    }
  }
  // Several tiles of pixels, which begin within a line, and several of filters.
  check(in.whole_numbers(float32, {2, 2, 67, 71}), in.whole_numbers(float32, {2, 2, 3, 3}), {}, {1}, {1}, {1});
  check(in.whole_numbers(float32, {1, 2, 2311}), in.whole_numbers(float32, {2, 1, 4}), {}, {3}, {2}, {1}, true);
  check(in.whole_numbers(float32, {1, 2, 4099}), in.whole_numbers(float32, {3, 2, 1}), {}, {1}, {0}, {1});
  check_close(
      "conv2d",
      {in.fractions(float32, {2, 9, 9, 9}), in.fractions(float32, {259, 9, 3, 3}), in.fractions(float32, {259})}, 1e-4);
}

TEST_CASE("cpu: the vector loops of activations follow the C library", "[cpu]") {
  Inputs in;
  const Tensor special = every_other(in.special_values(float32, {3, 1046}));
  const Tensor sweep = in.b("arange.start_step", {-12.0, 12.0, 0.003, float32});
  for (const Tensor& x : {special, sweep, mul(in.b, sweep, 1e6)}) {
    for (const char* op : {"sigmoid", "tanh", "erf"}) check_kernel(op, {x}, 2e-7);
  }
  for (const Tensor& x : {special, sweep}) {
    check_kernel("silu", {x}, 2e-6);
    for (const char* approximate : {"none", "tanh"}) check_kernel("gelu", {x, approximate}, 2e-6);
  }
  check_kernel("expm1", {mul(in.b, sweep, 1e-7)}, 2e-13);
  check_kernel("expm1", {sub(in.b, sweep, 11)}, 3e-7);
  check_kernel("gelu", {in.fractions(bfloat16, {1031})}, 2e-2);

  // Relative errors, from the subnormal results to the overflow.
  EagerBuilder tuned(backend());
  const Tensor tiny = in.b("exp", {in.b("arange.start_step", {-80.0, 0.0, 0.01, float32})});
  for (const auto& [op, x] : {std::pair{"exp", mul(in.b, sweep, 10)}, {"tanh", tiny}, {"erf", tiny}}) {
    const auto actual = values_of<double>(tuned(op, {x}));
    const auto expected = values_of<double>(in.b(op, {x}));
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] != expected[i] && !(std::fabs(actual[i] - expected[i]) <= 4e-7 * expected[i] + 0x1p-149))
        FAIL(op << ": element " << i << " is " << actual[i] << ", not " << expected[i]);
    }
  }
}

TEST_CASE("cpu: softmax and normalizations take any layout and repeat", "[cpu]") {
  Inputs in;
  for (const auto& [dtype, tolerance] : {std::pair{float32, 4e-6}, {float16, 8e-3}}) {
    const Tensor rows = in.fractions(dtype, {131, 277});
    const Tensor masked = where(in.b, in.mask({131, 1}, 0.8), rows, -std::numeric_limits<double>::infinity());
    for (const Tensor& x : {masked, transpose(in.b, in.special_values(dtype, {5, 300}), 0, 1)}) {
      check_kernel("_softmax", {x, -1, false}, tolerance);
      check_kernel("_safe_softmax", {x, 1}, tolerance);
    }
    const Tensor scales = in.fractions(dtype, {277});
    check_kernel("native_layer_norm", {rows, Ints{277}, scales, every_other(in.fractions(dtype, {554})), 1e-5},
                 tolerance);
    check_kernel("native_layer_norm", {every_other(in.fractions(dtype, {3, 5, 14})), Ints{5, 7}, {}, {}, 1e-5},
                 tolerance);
    const Tensor mean = in.fractions(dtype, {5});
    const Tensor variance = add(in.b, mul(in.b, mean, mean), 1);
    for (const Tensor& weight : {Tensor(), mean}) {
      const Tensor images = in.fractions(dtype, {3, 5, 47, 53});
      for (const Tensor& x : {images, channels_last(in, images), every_other(in.fractions(dtype, {77, 5, 6})),
                              in.fractions(dtype, {1, 5})})
        check_kernel("_native_batch_norm_legit_no_training", {x, weight, weight, mean, variance, 0.1, 1e-5}, tolerance);
    }
  }
}

TEST_CASE("cpu: max pooling takes any window", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, bfloat16}) {
    const Tensor x = in.special_values(dtype, {2, 3, 14, 19});
    check_kernel("max_pool2d", {channels_last(in, x), Ints{2, 3}, Ints{3, 2}, Ints{1, 1}, Ints{3, 2}, true}, 0);
    check_kernel("max_pool2d", {select(in.b, every_other(x), 0, 1), 4}, 0);
    check_kernel("adaptive_max_pool2d", {channels_last(in, x), Ints{5, 23}}, 0);
    check_kernel("adaptive_max_pool3d", {x, Ints{2, 7, 1}}, 0);
  }
  check_kernel("max_pool2d", {in.fractions(float32, {3, 9, 50, 51}), 3, 2, 1}, 0);
}

}  // namespace primref::cpu::testing
