// The shared functors, reached through the elementwise kernels, against the reference on special values.
#include <primref/conform/checker.h>
#include <primref/core/elements.h>

#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

Tensor special_values(DType dtype) {
  std::vector<Scalar> values;
  if (is_exact(dtype)) {
    for (const int64_t value : {integer_range(dtype).low, integer_range(dtype).high}) values.emplace_back(value);
    for (const int64_t value : {1, -1, 2, -3, 7, 100}) values.emplace_back(value);
  } else if (is_floating(dtype)) {
    for (const double value : {0.0, 1e-40, 1e-6, 0.3, 1.0, 2.0, 7.5, 1e4, 1e30, HUGE_VAL, std::nan("")})
      values.insert(values.end(), {value, -value});
  } else {
    const std::array parts{0.0, 1e-9, -0.4, 1.0, -2.5, 25.0, HUGE_VAL, -HUGE_VAL, std::nan("")};
    for (const double real : parts) {
      for (const double imag : parts) values.emplace_back(Complex(real, imag));
    }
  }
  return make_tensor(dtype, Size(std::ssize(values)), values);
}

TEST_CASE("the functors agree with the reference on special values", "[cuda]") {
  Rig rig;
  const Tensor y =
      special_values(GENERATE(uint8, int8, int32, int64, float16, bfloat16, float32, float64, complex64, complex128));
  const Tensor x = y.view({y.numel(), 1}, {1, 1}, 0);
  const auto check = [&](const std::string& op, const Args& args) {
    const Verdict verdict = check_case(answer(op, {op, args}), eager_subject(rig.backend), {.derives_bounds = true});
    if (verdict.status == Verdict::Status::failed) FAIL_CHECK(op << " on " << describe(y) << ": " << verdict.reason);
  };
  for (const char* op : {"neg", "abs", "floor", "exp", "log", "expm1", "log1p", "sqrt", "sin", "cos", "tanh", "erf"})
    check(op, {y});
  for (const char* op :
       {"add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "remainder.Tensor", "pow.Tensor_Tensor", "atan2",
        "maximum", "minimum", "eq.Tensor", "le.Tensor", "bitwise_xor.Tensor"})
    check(op, {x, y});
  for (const char* mode : {"floor", "trunc"}) check("div.Tensor_mode", {x, y, mode});
  for (const double exponent : {0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, 2.5})
    check("pow.Tensor_Scalar", {y, exponent});
}

TEST_CASE("every code of a narrow float converts as in the reference", "[cuda]") {
  Rig rig;
  const Tensor codes = Tensor::on_host(uint16, Size(1 << 16));
  std::iota(codes.data_as<uint16_t>(), codes.data_as<uint16_t>() + (1 << 16), 0);
  const auto as = [&](DType dtype) { return Tensor(dtype, {1 << 16}, {1}, 0, codes.storage()); };
  for (const DType dtype : all_dtypes()) {
    if (!is_floating(dtype) || size_of(dtype) > 2) continue;
    CAPTURE(describe(dtype));
    CHECK(rig.disagreement("_to_copy", {as(dtype), float32}) == "");
    // The halves hold every tie between two float8 values, and the numbers on either side of it.
    CHECK(rig.disagreement("_to_copy", {as(float16).view({1 << 14}, {4}, 0), dtype}) == "");
    CHECK(rig.disagreement("_to_copy", {as(bfloat16), dtype}) == "");
  }
}

}  // namespace
}  // namespace primref::cuda
