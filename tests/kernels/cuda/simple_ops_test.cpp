#include <primref/core/elements.h>

#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

TEST_CASE("the pointwise kernels broadcast and promote as the reference does", "[cuda]") {
  Rig rig;
  const Tensor x = rig.values(GENERATE(uint8, int32, float16, float64), {20, 15}).view({15, 20}, {1, 15}, 0);
  const Tensor y = rig.values(GENERATE(int8, int64, bfloat16), {20});
  CAPTURE(describe(x), describe(y));
  for (const std::string name : {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"}) {
    CAPTURE(name);
    CHECK(rig.disagreement(name + ".Tensor", {x, y}).empty());
    CHECK(rig.disagreement(name + ".Scalar", {x, 1.1}).empty());
  }
  CHECK(rig.disagreement("sub.Tensor", {x, y, 3}).empty());
  CHECK(rig.disagreement("maximum", {x, y}).empty());
  CHECK(rig.disagreement("minimum", {x, y}).empty());
  CHECK(rig.disagreement("neg", {x}).empty());
  CHECK(rig.disagreement("abs", {x}).empty());
  CHECK(rig.disagreement("where.self", {rig.values(boolean, {15, 1}, 0, 2), x, y}).empty());
}

TEST_CASE("the integer kernels round and wrap as the reference does", "[cuda]") {
  Rig rig;
  const Tensor x = rig.values(GENERATE(int8, int64), {300}, -128, 128);
  for (const char* op : {"bitwise_and.Scalar", "bitwise_or.Scalar", "bitwise_xor.Scalar", "remainder.Scalar"})
    CHECK(rig.disagreement(op, {x, 7}).empty());
  CHECK(rig.disagreement("div.Scalar_mode", {x, 7, "floor"}).empty());
  CHECK(rig.disagreement("bitwise_not", {x}).empty());
  CHECK(rig.disagreement("cumsum", {x, 0, int8}).empty());
  CHECK(rig.disagreement("all.dims", {rig.values(x.dtype(), {9, 5, 3}), Ints{1}}).empty());
}

TEST_CASE("conversions match the reference, out of range too", "[cuda]") {
  Rig rig;
  const Tensor numbers = make_tensor(complex128, Size(7), {0, -2.75, 300.5, 3e9, -1e30, NAN, Complex(0, 1)});
  for (const DType from : llvm::make_filter_range(all_dtypes(), is_convertible)) {
    const Tensor source = Tensor::on_host(from, numbers.shape());
    copy_elements(source, numbers);
    for (const DType to : llvm::make_filter_range(all_dtypes(), is_convertible)) {
      CAPTURE(describe(from), describe(to));
      CHECK(rig.disagreement("_to_copy", {source, to}).empty());
    }
  }
}

TEST_CASE("factories fill every element", "[cuda]") {
  Rig rig;
  CHECK(rig.disagreement("full", {Shape{8301}, 2.5, float16}).empty());
  CHECK(rig.disagreement("arange.start_step", {500, -400, -3, int32}).empty());
  CHECK(rig.disagreement("arange.start_step", {0.5, 40, 0.1}).empty());
}

}  // namespace
}  // namespace primref::cuda
