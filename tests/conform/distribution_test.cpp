// A random op may draw any numbers, but only from its own distribution.
#include <primref/api/backends.h>
#include <primref/conform/checker.h>

#include <random>

#include "support/graphs.h"

namespace primref {
namespace {

constexpr int64_t kLength = 4000;

/// What is wrong with a backend that fills the op's result from one of the standard library's distributions.
template <class Distribution>
std::string problem(const char* op, Distribution distribution) {
  const Subject subject = [&](const Invocation&) {
    std::mt19937 engine(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
    std::vector<Scalar> values;
    values.reserve(kLength);
    for (int64_t i = 0; i < kLength; ++i) values.emplace_back(distribution(engine));
    return Results{make_tensor(DType::float32, Size(kLength), values)};
  };
  CheckOptions options;
  options.off.insert(Check::repeatability);
  return check_case(answer("", {.op = op, .args = {Ints{kLength}}}), subject, options).reason;
}

TEST_CASE("another generator of the same distribution passes") {
  CHECK(problem("aten.rand.default", std::uniform_real_distribution(0.0, 1.0)) == "");
  CHECK(problem("aten.randn.default", std::normal_distribution(0.0, 1.0)) == "");
}

TEST_CASE("a distribution with another range, centre or width fails") {
  CHECK_THAT(problem("aten.rand.default", std::uniform_real_distribution(-0.1, 1.0)), mentions("every draw lies in"));
  CHECK_THAT(problem("aten.rand.default", std::uniform_real_distribution(0.0, 0.8)), mentions("too small"));
  CHECK_THAT(problem("aten.randn.default", std::normal_distribution(0.3, 1.0)), mentions("too large"));
  CHECK_THAT(problem("aten.randn.default", std::normal_distribution(0.0, 1.5)), mentions("vary too much"));
  CHECK_THAT(problem("aten.randn.default", std::normal_distribution(0.0, 0.6)), mentions("vary too little"));
}

}  // namespace
}  // namespace primref
