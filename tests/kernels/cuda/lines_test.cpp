// Reductions, running sums and sorts, at sizes that take several passes.
#include <primref/core/elements.h>

#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

/// Contiguous, transposed, with gaps and off alignment, and expanded.
Tensors layouts(Rig& rig, DType dtype, int64_t rows, int64_t columns) {
  const Tensor room = rig.values(dtype, {2 * rows * columns + 1}, -2, 3);
  return {room.view({rows, columns}, {columns, 1}, 0), room.view({rows, columns}, {1, rows}, 0),
          room.view({rows, columns}, {2 * columns, 1}, 1), room.view({rows, columns}, {0, 2}, 0)};
}

TEST_CASE("reductions fold every element once, in any layout", "[cuda]") {
  Rig rig;
  const DType dtype = GENERATE(boolean, int8, int64, bfloat16, float32, complex64);
  for (const Tensor& x : layouts(rig, dtype, 37, GENERATE(8, 301))) {
    for (const Ints& dims : {Ints{0}, Ints{1}, Ints{0, 1}}) {
      CAPTURE(describe(x), describe(x.strides()), dims);
      CHECK(rig.disagreement("sum.dim_IntList", {x, dims}) == "");
      CHECK(rig.disagreement("all.dims", {x, dims}) == "");
      if (!is_complex(dtype)) CHECK(rig.disagreement(dims.size() == 1 ? "amax" : "amin", {x, dims}) == "");
    }
  }
}

TEST_CASE("reductions take dims that are apart, and several passes", "[cuda]") {
  Rig rig;
  const Tensor x = rig.values(float32, {6, 5, 40, 7});
  for (const Ints& dims : {Ints{0, 2}, Ints{1, 3}, Ints{2}})
    CHECK(rig.disagreement("sum.dim_IntList", {x, dims, true, float64}) == "");
  CHECK(rig.disagreement("prod.dim_int", {rig.values(int32, {3, 200}, 1, 4), 1}) == "");
  CHECK(rig.disagreement("sum.dim_IntList", {rig.values(float32, {40'000}), Ints{0}}) == "");
  CHECK(rig.launches<Reduce>().size() == 3);
}

TEST_CASE("a product is right although a part of it would overflow", "[cuda]") {
  const Tensor x = make_tensor(float32, Size(4), {0x1p100, 0x1p100, 0x1p-100, 0x1p-90});
  CHECK(Rig().disagreement("prod.dim_int", {x, 0}) == "");
}

TEST_CASE("running sums carry from chunk to chunk", "[cuda]") {
  Rig rig;
  for (const Tensor& x : layouts(rig, GENERATE(boolean, int32, float16, float32, complex128), 35, 1100)) {
    CAPTURE(describe(x), describe(x.strides()));
    CHECK(rig.disagreement("cumsum", {x, 0}) == "");
    CHECK(rig.disagreement("cumsum", {x, 1}) == "");
  }
}

TEST_CASE("sorts are stable, for short lines and for long ones", "[cuda]") {
  Rig rig(GENERATE(Thresholds{}, kEverythingIsLarge));
  for (const Tensor& x : layouts(rig, GENERATE(boolean, int8, int64, bfloat16, float32), 5, 300)) {
    CAPTURE(describe(x), describe(x.strides()));
    CHECK(rig.disagreement("sort", {x, 0, true}) == "");
    CHECK(rig.disagreement("sort", {x, 1, false}) == "");
    CHECK(rig.disagreement("sort", {x, 1, true}) == "");
  }
}

TEST_CASE("a sort counts NaN as the largest, and the two zeros as equal", "[cuda]") {
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  const Tensor x = make_tensor(dtype, Size(9), {0.0, NAN, -0.0, INFINITY, -NAN, -1e-7, 0.0, -INFINITY, 2});
  CHECK(Rig().disagreement("sort", {x, 0, GENERATE(false, true)}) == "");
}

}  // namespace
}  // namespace primref::cuda
