#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: products of few rows or columns, with a bias", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64, bfloat16, float16}) {
    const Tensor weight = transpose(in.b, in.whole_numbers(dtype, {149, 37}), 0, 1);
    for (const int64_t rows : {1, 7, 20, 70})
      check_close("addmm", {in.whole_numbers(dtype, {149}), in.whole_numbers(dtype, {rows, 37}), weight}, 0);
    check_close("bmm", {in.whole_numbers(dtype, {2, 21, 40}), in.whole_numbers(dtype, {2, 40, 3})}, 0);
  }
  check_close("bmm", {every_other(in.fractions(float32, {3001, 3, 4})), in.fractions(float32, {3001, 2, 3})}, 1e-6);
  const Tensor large = transpose(in.b, in.fractions(float32, {523, 259}), 0, 1);
  for (const int64_t rows : {2, 17}) check_close("mm", {in.fractions(float32, {rows, 259}), large}, 2e-4);
}

TEST_CASE("cpu: products of integers and of complex numbers", "[cpu]") {
  Inputs in;
  for (const DType dtype : {int8, int32, int64})
    check_exact("bmm", {in.bits(dtype, {2, 5, 9}), in.bits(dtype, {2, 9, 35})});
  for (const DType dtype : {complex64, complex128}) {
    check_close("mm", {in.whole_numbers(dtype, {13, 9}), transpose(in.b, in.whole_numbers(dtype, {35, 9}), 0, 1)}, 0);
    check_close("bmm", {in.whole_numbers(dtype, {2, 3, 43}), in.whole_numbers(dtype, {2, 43, 1})}, 0);
  }
  for (const DType dtype : {int8, uint8}) {
    check_exact("_int_mm", {in.bits(dtype, {13, 41}), in.bits(int8, {41, 93})});
    check_exact("_int_mm", {in.bits(dtype, {13, 41}), transpose(in.b, in.bits(int8, {93, 41}), 0, 1)});
  }
  check_exact("_int_mm", {in.bits(int8, {131, 256}), in.bits(int8, {256, 130})});
  for (const int64_t rows : {3, 20}) {
    check_close("_weight_int8pack_mm",
                {in.whole_numbers(float32, {rows, 64}), in.bits(int8, {50, 64}), in.whole_numbers(float32, {50})}, 0);
  }
}

TEST_CASE("cpu: convolutions of every shape of grid", "[cpu]") {
  struct Layer {
    Ints input;
    Ints weight;
    int64_t stride = 1;
    int64_t padding = 0;
    int64_t dilation = 1;
    int64_t groups = 1;
    bool transposed = false;
  };
  Inputs in;
  const auto check = [&](const Layer& layer, DType dtype) {
    const int64_t filters = layer.transposed ? layer.weight[1] * layer.groups : layer.weight[0];
    check_close("convolution",
                {in.whole_numbers(dtype, layer.input), in.whole_numbers(dtype, layer.weight),
                 in.whole_numbers(dtype, {filters}), Ints{layer.stride}, Ints{layer.padding}, Ints{layer.dilation},
                 layer.transposed, Ints{0}, layer.groups},
                0);
  };
  for (const Layer& layer : std::vector<Layer>{
           {{2, 3, 11, 13}, {7, 3, 3, 3}, 1, 1},
           {{1, 4, 17, 19}, {6, 2, 3, 5}, 2, 2, 1, 2},
           {{1, 5, 9, 9}, {8, 5, 1, 1}},
           {{1, 2, 5, 6, 21}, {3, 2, 2, 3, 2}, 1, 1, 2},
           {{1, 2, 40}, {3, 2, 3}, 3, 0, 14},
           {{2, 5, 14, 15}, {10, 1, 3, 3}, 1, 1, 1, 5},
           {{1, 9, 23, 23}, {9, 1, 3, 3}, 2, 1, 1, 9},
           {{9, 2, 18, 18}, {3, 2, 18, 18}, 1, 1},
           {{2, 4, 5, 37}, {4, 2, 5, 37}, 1, 1, 1, 2},
           {{1, 8, 9, 5}, {8, 1, 5, 5}, 1, 2, 1, 8},
           {{1, 16, 16, 17}, {8, 2, 3, 3}, 1, 2, 2, 8},
           {{1, 8, 150}, {8, 1, 3}, 1, 8, 8, 8},
           {{1, 60, 7, 7}, {31, 60, 3, 3}, 1, 1},
           {{1, 3, 19, 19}, {14, 3, 1, 1}},
           {{1, 4, 7, 9}, {4, 3, 3, 3}, 1, 3, 1, 2, true},
           {{2, 4, 7, 9}, {4, 3, 4, 3}, 2, 1, 1, 2, true},
           {{1, 2, 600}, {2, 3, 5}, 4, 1, 2, 1, true},
       }) {
    for (const DType dtype : {float32, float64}) check(layer, dtype);
  }
  // These reach the threads.
  check({{1, 16, 24, 24}, {26, 16, 3, 3}, 1, 1}, float32);
  check({{1, 16, 50, 50}, {16, 1, 3, 3}, 1, 1, 1, 16}, float32);
  check({{1, 16, 100}, {16, 40, 16}, 8, 4, 1, 1, true}, float32);
}

TEST_CASE("cpu: interpolation and the normalizations agree with their rules", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64}) {
    const Tensor images = in.fractions(dtype, {2, 3, 23, 70});
    check_close("upsample_bilinear2d", {images, Ints{23, 75}, false}, 1e-5);
    check_close("upsample_bicubic2d", {images, Ints{9, 31}, true}, 1e-5);
    check_close("_upsample_bicubic2d_aa", {images, Ints{7, 19}, false}, 1e-5);
  }
  check_close("upsample_bilinear2d", {in.fractions(float32, {1, 40, 20, 90}), Ints{11, 30}, false}, 1e-5);
  check_close("_log_softmax", {in.fractions(float32, {9, 4001}), 1, false}, 1e-5);
  const Tensor weight = in.fractions(float32, {6});
  check_close("native_group_norm", {in.fractions(float32, {2, 6, 1103}), weight, weight, 2, 6, 1103, 3, 1e-5}, 1e-5);
}

TEST_CASE("cpu: max pools of one to three dims", "[cpu]") {
  Inputs in;
  check_close("max_pool1d", {in.special_values(float32, {3, 101}), Ints{3}, Ints{2}, Ints{1}}, 0);
  check_close("max_pool2d", {in.special_values(bfloat16, {2, 9, 41}), Ints{3}, Ints{1}, Ints{1}, Ints{2}}, 0);
  for (const DType dtype : {float32, float64}) {
    check_close("max_pool2d_with_indices",
                {in.special_values(dtype, {9, 19, 41}), Ints{3}, Ints{2}, Ints{1}, Ints{2}, true}, 0);
    check_close("max_pool3d_with_indices", {in.whole_numbers(dtype, {2, 5, 6, 7}), Ints{2}, Ints{1}, Ints{1}}, 0);
  }
  check_close("max_pool3d", {in.fractions(float32, {2, 5, 6, 41}), Ints{2}, Ints{3}, Ints{1}, Ints{1}, true}, 0);
}

TEST_CASE("cpu: pools in both layouts, with each way to count a window", "[cpu]") {
  Inputs in;
  const Tensor planes = in.whole_numbers(float32, {3, 19, 30, 41});
  for (const Tensor& x : {planes, permute(in.b, in.whole_numbers(float64, {3, 30, 41, 19}), {0, 3, 1, 2})}) {
    check_close("max_pool2d", {x, Ints{3}, Ints{2}, Ints{1}, Ints{2}, true}, 0);
    for (const int64_t stride : {1, 2, 3}) {
      check_close("avg_pool2d", {x, Ints{4}, Ints{stride}, Ints{1}, true, true}, 1e-6);
      check_close("avg_pool2d", {x, Ints{4}, Ints{stride}, Ints{2}, true, false}, 1e-6);
    }
    check_close("avg_pool2d", {x, Ints{2}, Ints{2}, Ints{1}, false, true, -7}, 1e-6);
    check_close("_adaptive_avg_pool2d", {x, Ints{7, 50}}, 1e-5);
    check_close("avg_pool3d", {x, Ints{3}, Ints{2}, Ints{1}, true, false}, 1e-6);
    check_close("_adaptive_avg_pool3d", {x, Ints{4, 7, 5}}, 1e-5);
  }
}

TEST_CASE("cpu: the average of a long window keeps its digits", "[cpu]") {
  Inputs in;
  const Tensor line = full(in.b, {1, 1, 200'000}, 100.5, float32);
  in_each_setting([&](Builder& b) {
    CHECK(values_of<double>(b("_adaptive_avg_pool2d", {line, Ints{1, 1}})).front() == 100.5);
  });
}

TEST_CASE("cpu: the normalizations' gradients agree with their rule", "[cpu]") {
  Inputs in;
  const Ints all{1, 1, 1};
  const auto some = [&](const Ints& shape) { return in.fractions(float32, shape); };
  const Tensor grad = some({70, 6, 2100});
  const Tensor x = some({70, 6, 2100});
  check_close("native_layer_norm_backward",
              {grad, x, Ints{2100}, some({70, 6, 1}), some({70, 6, 1}), some({2100}), some({2100}), all}, 1e-3);
  check_close("native_group_norm_backward", {grad, x, some({70, 2}), some({70, 2}), some({6}), 70, 6, 2100, 2, all},
              1e-2);
  check_close("native_batch_norm_backward", {grad, x, {}, {}, {}, some({6}), some({6}), true, 1e-5, all}, 1e-2);
}

TEST_CASE("cpu: bilinear sampling, within an image and beyond it", "[cpu]") {
  Inputs in;
  for (const int64_t padding : {0, 1}) {
    const Tensor grid = in.special_values(float32, {2, 30, 41, 2});
    check_close("grid_sampler_2d", {in.special_values(float32, {2, 5, 9, 7}), grid, 0, padding, padding == 1}, 1e-5);
  }
}

TEST_CASE("cpu: an LSTM agrees with its rule", "[cpu]") {
  // A short input takes dot products, and a long one panels. The wider layer is shared among threads.
  const int64_t width = GENERATE(33, 163);
  const int64_t length = width == 33 ? 3 : 4;
  Inputs in;
  const auto small = [&](const Ints& shape) { return mul(in.b, in.fractions(float32, shape), 0.1); };
  for (const bool is_fancy : {false, true}) {
    const int64_t directions = is_fancy ? 2 : 1;
    Tensors parameters;
    for (int64_t row = 0; row < 2 * directions; ++row) {
      parameters.append({small({4 * width, row < directions ? 5 : width * directions}), small({4 * width, width})});
      if (is_fancy) parameters.append({small({4 * width}), small({4 * width})});
    }
    const Ints state{2 * directions, is_fancy ? length : 4, width};
    check_close("lstm.input",
                {small({length, 4, 5}), Tensors{small(state), small(state)}, parameters, is_fancy, 2, 0.0, false,
                 is_fancy, is_fancy},
                1e-6);
  }
}

TEST_CASE("cpu: pads fill their margins after one copy", "[cpu]") {
  Inputs in;
  const Tensor images = in.bits(int32, {2, 3, 5, 19});
  for (const Tensor& x : {images, clone(in.b, images, MemoryFormat::channels_last)}) {
    for (const Ints& pad : {Ints{2, 1, 0, 4}, Ints{0, 18, 3, 0}}) {
      check_exact("constant_pad_nd", {x, pad, 7});
      for (const char* op : {"reflection_pad2d", "replication_pad2d"}) check_exact(op, {x, pad});
    }
  }
  check_exact("reflection_pad3d", {images, Ints{1, 1, 2, 2, 2, 1}});
}

}  // namespace primref::cpu::testing
