// A random op may draw any numbers, but only from its own distribution.
#include <primref/api/backends.h>
#include <primref/conform/checker.h>

#include <random>

#include "support/graphs.h"

namespace primref {
namespace {

/// What is wrong with a backend that fills the op's result from one of the standard library's distributions.
template <class Distribution>
std::string problem(const char* op, Distribution distribution, int64_t length = 4000) {
  const Subject subject = [&](const Invocation&) {
    std::mt19937 engine(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
    std::vector<Scalar> values;
    values.reserve(length);
    for (int64_t i = 0; i < length; ++i) values.emplace_back(distribution(engine));
    return Results{make_tensor(DType::float32, Size(length), values)};
  };
  CheckOptions options;
  options.off.insert(Check::repeatability);
  return check_case(answer("", {.op = op, .args = {Ints{length}}}), subject, options).reason;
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

TEST_CASE("zeros in the place of random draws never pass") {
  const auto zeros = [](std::mt19937& /*engine*/) { return 0.0; };
  for (const char* op : {"aten.rand.default", "aten.randn.default"}) {
    CHECK_THAT(problem(op, zeros, 8), mentions("all zero"));
    CHECK_THAT(problem(op, zeros, 1), mentions("inconclusive"));
  }
}

}  // namespace
}  // namespace primref
