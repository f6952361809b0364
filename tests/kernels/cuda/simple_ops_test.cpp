#include <primref/core/elements.h>
#include <primref/prims/prims.h>
#include <primref/prims/random.h>
#include <primref/runtime/eager_builder.h>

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
  for (const DType from : all_dtypes()) {
    const Tensor source = Tensor::on_host(from, numbers.shape());
    copy_elements(source, numbers);
    for (const DType to : all_dtypes()) {
      CAPTURE(describe(from), describe(to));
      CHECK(rig.disagreement("_to_copy", {source, to}).empty());
    }
  }
}

TEST_CASE("a uint64 beyond the range of int64 converts to a positive float", "[cuda]") {
  const Tensor x = make_tensor(uint64, Size(1), {-2048});
  Rig rig;
  EagerBuilder b(rig.backend);
  CHECK(*rig.backend.to_host(cast(b, rig.backend.from_host(x), float64)).data_as<double>() == 0x1p64 - 2048);
  CHECK(rig.disagreement("_to_copy", {x, float32}).empty());
}

TEST_CASE("a zero among integer divisors is refused as the reference refuses it", "[cuda]") {
  const Tensor x = make_tensor(int32, Size(3), {4, 5, 6});
  const Tensor y = make_tensor(int32, Size(3), {1, 0, 2});
  CHECK(Rig().disagreement("remainder_.Tensor", {x, y}).starts_with("both refuse"));
  CHECK(Rig().disagreement("div.Tensor_mode", {x, y, "floor"}).starts_with("both refuse"));
}

TEST_CASE("the generator gives Philox's published numbers", "[cuda]") {
  CHECK(philox(0, 0) == std::array<uint32_t, 4>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
}

TEST_CASE("draws repeat from a seed, and differ from call to call", "[cuda]") {
  Rig rig;
  EagerBuilder b(rig.backend);
  const char* op = GENERATE("rand", "randn");
  const DType dtype = GENERATE(bfloat16, float64, complex64);
  const auto draw = [&] { return values_of<Complex>(rig.backend.to_host(b(op, {Shape{1001}, dtype}))); };
  const RandomStream stream(5);
  const auto first = draw();
  CHECK(draw() != first);
  RandomStream::reseed(5);
  CHECK(draw() == first);
}

TEST_CASE("factories fill every element", "[cuda]") {
  Rig rig;
  CHECK(rig.disagreement("full", {Shape{8301}, 2.5, float16}).empty());
  CHECK(rig.disagreement("arange.start_step", {500, -400, -3, int32}).empty());
  CHECK(rig.disagreement("arange.start_step", {0.5, 40, 0.1}).empty());
}

}  // namespace
}  // namespace primref::cuda
