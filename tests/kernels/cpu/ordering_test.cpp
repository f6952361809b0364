#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: long sorts and selections", "[cpu]") {
  Inputs in;
  for (const DType dtype : {int16, int64, float32, float64}) {
    const Tensor x = in.special_values(dtype, {2, 4201});
    for (const bool descending : {false, true}) {
      check_exact("sort", {x, 1, descending});
      check_exact("topk", {x, 70, 1, descending});
    }
    check_exact("topk", {in.whole_numbers(dtype, {2500}), 9});
  }
}

TEST_CASE("cpu: scans along lines and abreast", "[cpu]") {
  Inputs in;
  for (const int64_t dim : {0, 1}) {
    for (const DType dtype : {int8, bfloat16, float32, float64}) {
      for (const char* op : {"cummax", "cummin"}) {
        check_close(op, {in.special_values(dtype, {19, 37}), dim}, 0);
        check_close(op, {in.whole_numbers(dtype, {3, 2100}), dim}, 0);
      }
    }
    check_close("cumprod", {in.fractions(float64, {19, 17}), dim}, 1e-9);
    check_close("logcumsumexp", {in.special_values(float64, {19, 17}), dim}, 1e-12);
    check_exact("cumsum", {in.whole_numbers(float32, {230, 301}), dim});
  }
}

TEST_CASE("cpu: binary searches", "[cpu]") {
  Inputs in;
  for (const DType dtype : {int32, bfloat16, float64}) {
    const Tensor sorted = in.b("sort", {in.special_values(dtype, {3, 77})});
    for (const bool right : {false, true}) {
      check_exact("searchsorted.Tensor", {sorted, in.special_values(dtype, {3, 130}), right, right});
      check_exact("bucketize.Tensor", {in.whole_numbers(float32, {5001}), select(in.b, sorted, 0, 1), false, right});
    }
  }
}

TEST_CASE("cpu: nms keeps the boxes that its rule keeps", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64}) {
    const Tensor corners = in.fractions(dtype, {90, 2});
    const Tensor boxes = cat(in.b, {corners, add(in.b, corners, 1.5)}, 1);
    check_exact("torchvision.nms", {boxes, in.whole_numbers(dtype, {90}), 0.4});
  }
}

TEST_CASE("cpu: nms compares an overlap with the threshold in double", "[cpu]") {
  // The overlap is the float nearest to 0.3, which is above 0.3. PyTorch keeps only the first box.
  Inputs in;
  const Tensor boxes = Tensor::on_host(float32, Shape{2, 4});
  std::ranges::copy(std::array{0, 0, 10, 1, 0, 0, 3, 1}, boxes.data_as<float>());
  const Args args{boxes, full(in.b, Size(2), 1, float32), 0.3};
  CHECK(values_of<int64_t>(in.b("torchvision.nms", args)) == std::vector<int64_t>{0});
  check_exact("torchvision.nms", args);
}

TEST_CASE("cpu: the distinct ones among long slices", "[cpu]") {
  Inputs in;
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int64, DType::boolean}) {
    // The slices repeat, and differ only near their ends.
    const Tensor ends = in.b("_to_copy", {in.special_values(DType::float32, {4, 3, 12}), dtype});
    const Tensor kinds = cat(in.b, {full(in.b, {9, 3, 12}, 1, dtype), ends}, 0);
    check_close("unique_dim", {in.b("index_select", {kinds, 2, in.ids(DType::int64, {50}, 12)}), 2}, 0);
  }
}

}  // namespace primref::cpu::testing
