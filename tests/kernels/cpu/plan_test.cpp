// What the planner sees through. A wrong answer here costs speed, which no comparison of results would show.
#include "indexing/plan.h"

#include "harness.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

Ints sizes_of(const Plan& plan) {
  Ints sizes;
  for (const Dim& dim : plan.walk.dims) sizes.push_back(dim.size);
  return sizes;
}

}  // namespace

TEST_CASE("cpu: an arange index is planned as a stride", "[cpu]") {
  Inputs in;
  const Tensor table = in.bits(float32, {20, 50});
  const Tensor ids = in.ids(int64, {20, 30}, 50);
  const Tensor rows = unsqueeze(in.b, arange(in.b, 20, int32), 1);
  const Plan plan = Plan::advanced(table, {rows, ids}, in.bits(float32, {20, 30}));
  CHECK(plan.lookups.size() == 1);
  CHECK(sizes_of(plan) == Ints{20, 30, 1});
  CHECK(plan.walk.dims.front().strides[Plan::kTable] == 50);
}

TEST_CASE("cpu: a broadcast index is planned as whole rows", "[cpu]") {
  Inputs in;
  const Tensor ids = expand(in.b, in.ids(int32, {40, 1, 1}, 20), {40, 5, 6});
  CHECK(sizes_of(Plan::elements(in.bits(float32, {20, 5, 6}), 0, ids, in.bits(float32, {40, 5, 6}))) == Ints{40, 30});
}

TEST_CASE("cpu: writing one position of a cache is planned as a strided copy of that position", "[cpu]") {
  Inputs in;
  const Tensor cache = in.bits(bfloat16, {2, 3, 100, 8});
  const Plan plan = Plan::slices(cache, 2, full(in.b, Size(1), 17, int64), in.bits(bfloat16, {2, 3, 1, 8}));
  CHECK(plan.lookups.empty());
  CHECK(sizes_of(plan) == Ints{6, 8});
  CHECK(plan.walk.starts[Plan::kTable] == 17 * 8);
}

}  // namespace primref::cpu::testing
