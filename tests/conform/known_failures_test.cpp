// Each entry of the tests' lists of known faults excuses its own case, and not a fault beside it.
#include <primref/conform/report.h>

#include "support/graphs.h"

namespace primref {
namespace {

/// Whether the list excuses a backend that gives the call these results.
bool excuses(const char* list, const Invocation& call, const Subject& subject) {
  KnownFailures known(read_file(fmt::format("tests/interop/{}_faults.json", list))->getBuffer());
  const Case test = answer("", call);
  REQUIRE(test.error == "");
  Outcome outcome(test, check_case(test, subject));
  REQUIRE(outcome.failed);
  known.mark(outcome, call);
  return outcome.is_known;
}

/// The reference, with each element of one result scaled and shifted.
Subject off_by(double factor, double term, size_t result = 0) {
  return [=](const Invocation& call) {
    Results results = eager_subject(reference_backend())(call);
    const Tensor tensor = results[result].tensor();
    const Elements elements(tensor);
    for_each_position(tensor.shape(), [&](Position at) {
      store_scalar(elements.at(at), tensor.dtype(), elements.get<double>(at) * factor + term);
    });
    return results;
  };
}

Subject refusing(const char* words) {
  return [=](const Invocation&) -> Results { fail("{}", words); };
}

Tensor ones(DType dtype, const Shape& strides = {2, 1}) {
  return make_tensor(dtype, Size(4), {1, 1, 1, 1}).view({2, 2}, strides, 0);
}

TEST_CASE("PyTorch's known faults excuse nothing beside them") {
  using enum DType;
  const Subject wrong = off_by(0, 5);
  const auto gather = [](const Tensor& index) { return Invocation{"aten.gather.default", {ones(float32), 0, index}}; };
  CHECK(excuses("pytorch", gather(ones(int32, {1, 0})), wrong));
  for (const Tensor& index : {ones(int32), ones(int32, {0, 1}), ones(int64, {1, 0})})
    CHECK(!excuses("pytorch", gather(index), wrong));

  for (const Invocation& call :
       {Invocation{"aten.scatter_add.default", {ones(float32), 0, ones(int32, {1, 0}), ones(float32)}},
        Invocation{"aten.scatter_reduce.two", {ones(float32), 0, ones(int32, {1, 0}), ones(float32), "sum"}}}) {
    CHECK(excuses("pytorch", call, refusing("expected scalar type Long but found Int")));
    CHECK(!excuses("pytorch", call, refusing("not today")));
    Invocation plain = call;
    plain.args[2] = ones(int32);
    CHECK(!excuses("pytorch", plain, refusing("expected scalar type Long but found Int")));
  }

  const auto product = [](const Tensor& factor) { return Invocation{"aten._int_mm.default", {ones(int8), factor}}; };
  CHECK(excuses("pytorch", product(ones(int8, {0, 1})), wrong));
  CHECK(!excuses("pytorch", product(ones(int8, {0, 1})), refusing("not today")));
  CHECK(!excuses("pytorch", product(ones(int8, {1, 2})), wrong));

  for (const DType dtype : {float16, bfloat16}) {
    const auto reduce = [&](const char* how) {
      return Invocation{"aten.index_reduce.default",
                        {ones(dtype), 0, make_tensor(int64, Size(2), {0, 0}), ones(dtype), how}};
    };
    CHECK(excuses("pytorch", reduce("prod"), refusing("INTERNAL ASSERT FAILED")));
    CHECK(!excuses("pytorch", reduce("prod"), refusing("not today")));
    CHECK(!excuses("pytorch", reduce("mean"), refusing("INTERNAL ASSERT FAILED")));
  }
}

TEST_CASE("XLA's known faults excuse nothing beside them") {
  const Invocation log1p{"aten.log1p.default", {ones(DType::float64)}};
  CHECK(excuses("xla", log1p, off_by(1 + 1e-14, 0)));
  CHECK(!excuses("xla", log1p, off_by(1 + 1e-12, 0)));
  CHECK(!excuses("xla", log1p, off_by(1, NAN)));

  const Invocation choose{"quantized_decomposed.choose_qparams.tensor",
                          {ones(DType::float32), -128, 127, 1e-7, DType::int8}};
  CHECK(!excuses("xla", choose, off_by(1, 1, 1)));
  CHECK(!excuses("xla", choose, off_by(2, 0, 0)));
}

}  // namespace
}  // namespace primref
