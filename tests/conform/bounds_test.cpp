#include <primref/conform/checker.h>

#include "support/graphs.h"

namespace primref {
namespace {

using enum DType;

/// Whether a backend may give these values for the call's first result.
bool admits(const Invocation& call, llvm::ArrayRef<Scalar> values, std::vector<BoundOverride> overrides = {}) {
  const Case test = answer("", call);
  REQUIRE(test.error.empty());
  const Tensor& expected = test.outputs[0].values;
  const auto subject = [&](const Invocation&) {
    return Results{make_tensor(expected.dtype(), expected.shape(), values)};
  };
  return check_case(test, subject, {.derives_bounds = true, .overrides = std::move(overrides)}).findings.empty();
}

Invocation adding(DType dtype, const Scalar& start, llvm::ArrayRef<Scalar> terms) {
  const Tensor at = vector_of(int32, std::vector<Scalar>(terms.size(), 0));
  return {"index_add", {vector_of(dtype, {start}), 0, at, vector_of(dtype, terms)}};
}

TEST_CASE("moved data is exact to the bit") {
  const Invocation call{"index_select", {vector_of(float32, {-0.0, 1.0, NAN}), 0, vector_of(int32, {0, 1, 2})}};
  CHECK(admits(call, {-0.0, 1.0, -NAN}));
  CHECK(!admits(call, {0.0, 1.0, NAN}));
  CHECK(!admits(call, {-0.0, 1 + 0x1p-23, NAN}));
}

TEST_CASE("a sum may come in any order, but may lose no term") {
  // In float32, 1e8 + 1 is 1e8.
  CHECK(admits(adding(float32, 1e8, {1, -1e8}), {0.0}));
  CHECK(admits(adding(float32, 1e8, {1, -1e8}), {1.0}));
  CHECK(!admits(adding(float32, 1e8, {1, -1e8}), {100.0}));
  CHECK(!admits(adding(float32, 0.1, {0.2, 1e-5}), {0.3}));
  CHECK(!admits(adding(int64, INT64_C(1) << 60, {1, 1}), {(INT64_C(1) << 60) + 1}));
}

TEST_CASE("a sum that is exact in every order has no slack") {
  CHECK(admits(adding(float32, 0.5, {2, 4}), {6.5}));
  CHECK(!admits(adding(float32, 0.5, {2, 4}), {6.5 + 0x1p-21}));
}

TEST_CASE("a half-precision sum may round once or at each step") {
  const Invocation call = adding(bfloat16, 256, {1, 1, 1, 1});
  CHECK(admits(call, {260}));
  CHECK(admits(call, {256}));
  CHECK(!admits(call, {280}));
}

TEST_CASE("each element has its own bound") {
  const Invocation call{
      "index_add", {vector_of(float32, {1e8, 0.1, 0.7}), 0, vector_of(int32, {0, 1}), vector_of(float32, {0.3, 0.3})}};
  CHECK(admits(call, {1e8 + 8, 0.4, 0.7}));
  CHECK(!admits(call, {1e8, 0.40001, 0.7}));
  CHECK(!admits(call, {1e8, 0.4, 0.7000001}));
}

TEST_CASE("of several writes to one place, any may win, and nothing else") {
  for (const DType dtype : {float32, int8}) {
    const Invocation call{"index_copy",
                          {vector_of(dtype, {7, 8}), 0, vector_of(int64, {0, 0, 0}), vector_of(dtype, {1, 3, 5})}};
    for (const int winner : {1, 3, 5}) CHECK(admits(call, {winner, 8}));
    for (const int stranger : {2, 7}) CHECK(!admits(call, {stranger, 8}));
    CHECK(!admits(call, {5, 5}));
  }
}

TEST_CASE("a function has a few ulps, and a backend can ask for more by op and dtype") {
  const Invocation call{"exp", {vector_of(float32, {1})}};
  const double e = 2.718281828459045;
  CHECK(admits(call, {e * (1 + 0x1p-22)}));
  CHECK(!admits(call, {e * (1 + 0x1p-18)}));
  CHECK(admits(call, {e * (1 + 0x1p-18)}, {{"exp", float32, 64}}));
  CHECK(!admits(call, {e * (1 + 0x1p-18)}, {{"exp", float64, 64}, {"log", float32, 64}}));
  CHECK(!admits(call, {e * (1 + 0x1p-22)}, {{"exp", float32, 0.5}}));
}

TEST_CASE("the bound of a ref follows from those of its prims") {
  const Invocation call{"softmax.int", {vector_of(float32, {0, 1}), 0}};
  const double small = 1 / (1 + 2.718281828459045);
  CHECK(admits(call, {small + 1e-7, 1 - small}));
  CHECK(!admits(call, {small + 1e-4, 1 - small}));
  CHECK(admits(call, {small + 1e-4, 1 - small}, {{"exp", float32, 4000}}));
  CHECK(admits(call, {small + 1e-4, 1 - small}, {{.op = "softmax", .atol = 1e-3}}));
}

TEST_CASE("only a stable sort fixes the order of equal values") {
  const Tensor x = vector_of(float32, {2, 1, 2});
  CHECK(admits({"argsort", {x}}, {1, 2, 0}));
  CHECK(!admits({"argsort", {x}}, {0, 1, 2}));
  CHECK(!admits({"argsort.stable", {x}, {{"stable", true}}}, {1, 2, 0}));
}

}  // namespace
}  // namespace primref
