#include <random>

#include "cuda/access.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

TEMPLATE_TEST_CASE("precomputed division is exact up to the top bit", "[cuda]", uint32_t, uint64_t) {
  constexpr TestType kLargest = std::numeric_limits<TestType>::max() / 2;
  std::mt19937_64 random(1);
  int wrong = 0;
  for (TestType power = 1; power <= kLargest; power *= 2) {
    for (const TestType by : {power, power + 1, 2 * power - 1, static_cast<TestType>(power + random() % power)}) {
      const TestType multiple = kLargest / by * by;
      for (const TestType n : {TestType{0}, by - 1, by, multiple - 1, multiple, kLargest})
        wrong += Divisor<TestType>(by).divide(n) != n / by ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("an offset map merges the dims that follow each other", "[cuda]") {
  const auto map = offset_map<uint32_t>({{2, 1000}, {1, 7}, {3, 20}, {5, 4}}, 4);
  CHECK(map.inner_rank == 1);
  CHECK(map(1 * 15 + 2 * 5 + 3) == (1000 + 2 * 20 + 3 * 4) / 4);
  CHECK_THAT(error_of([] { offset_map<uint32_t>(StridedDims(kMaxDims + 1, {2, 3})); }), mentions("at most 10 dims"));
}

TEST_CASE("offsets reach past 2^32 elements", "[cuda]") {
  constexpr int64_t kRows = int64_t{1} << 23;
  const auto without_memory = [](DType dtype, const Shape& shape) { return Tensor::fresh(dtype, shape); };
  const Tensor index = Tensor::on_host(DType::int32, Size(1));
  *index.data_as<int32_t>() = -1;
  Access access(Shape{1, 1024}, without_memory(DType::uint8, {kRows, 1024}), Shape{0, 1},
                without_memory(DType::uint8, {1, 1024}));
  access.add_axis(index, Shape{1, 0}, -kRows, kRows, 1024);
  CHECK(access.largest_number(1) == kRows * 1024);
  CHECK(access.lookup<uint64_t>(access.dims, 1, {})({0, 1, 2, 1023}).offsets[3] == kRows * 1024 - 1);
}

}  // namespace
}  // namespace primref::cuda
