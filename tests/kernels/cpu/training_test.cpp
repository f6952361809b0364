// Kernels for the ops of a training step.
#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: fused optimizers agree with their rules", "[cpu]") {
  Inputs in;
  for (const auto& [dtype, tolerance] :
       {std::pair(float32, 1e-5), std::pair(float64, 1e-13), std::pair(float16, 1e-2)}) {
    const int64_t rows = dtype == float32 ? 300 : 30;
    const auto list = [&, dtype = dtype] {
      return Tensors{in.fractions(dtype, {rows, 101}), transpose(in.b, in.fractions(dtype, {3, 7}), 0, 1)};
    };
    const auto squares = [&] {
      Tensors all = list();
      for (Tensor& one : all) one = add(in.b, mul(in.b, one, one), 0.25);
      return all;
    };
    const auto number = [](double value) { return make_tensor(float32, {}, {value}); };
    const Tensors steps{number(3), number(1)};
    for (const bool flag : {false, true}) {
      const Value scale = flag ? Value(number(4)) : Value();
      for (const char* op : {"_fused_adam", "_fused_adamw"}) {
        check_close(op,
                    {list(), list(), list(), squares(), flag ? squares() : Tensors(), steps, 0.1, flag ? 0.25 : 0.9,
                     0.99, 0.1, 1e-3, flag, flag, scale},
                    tolerance);
      }
      check_close("_fused_sgd", {list(), list(), list(), 0.1, 0.9, 0.1, 0.5, flag, !flag, !flag, scale}, tolerance);
      check_close("_fused_adagrad", {list(), list(), squares(), steps, 0.1, 0.5, 0.1, 1e-3, flag, scale}, tolerance);
    }
    check_close("_fused_sgd", {list(), list(), Tensors(), 0.0, 0.0, 0.1, 0.0, false, false, false, {}, number(1)}, 0);
  }
}

TEST_CASE("cpu: the gradients of bilinear sampling and of hard activations", "[cpu]") {
  Inputs in;
  for (const int64_t padding : {0, 1}) {
    const Tensor grid = mul(in.b, in.fractions(float32, {2, 30, 41, 2}), 1.5);
    check_close("grid_sampler_2d_backward",
                {in.fractions(float32, {2, 11, 30, 41}), in.fractions(float32, {2, 11, 9, 7}), grid, 0, padding,
                 padding == 1, Value::List{true, true}},
                2e-4);
  }
  for (const char* op : {"hardswish_backward", "hardsigmoid_backward"})
    check_close(op, {in.fractions(float32, {999}), mul(in.b, in.special_values(float32, {999}), 6)}, 0);
}

}  // namespace primref::cpu::testing
