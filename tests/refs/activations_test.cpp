// The numbers that activations and their gradients take and refuse, as eager PyTorch does.
#include <primref/api/backends.h>

#include <cmath>

#include "support/graphs.h"

namespace primref {
namespace {

Array elements(DType dtype, const char* backend = "reference") {
  return Array::of(backend_named(backend), dtype, {3}, {0, 1, 2});
}

std::string refusal(const Array& first, std::string_view op, const Args& rest) {
  return error_of([&] { first.call(op, rest); });
}

/// Ops, each with its arguments after the first.
using Calls = std::vector<std::pair<std::string, Args>>;

Calls with_number_in_accumulator(const Array& x, double number) {
  return {{"threshold_backward", {x, number}},        {"leaky_relu_backward", {x, number, false}},
          {"hardtanh_backward", {x, number, 1}},      {"hardtanh_backward", {x, -1, number}},
          {"softplus_backward", {x, number, 20}},     {"softplus_backward", {x, 1, number}},
          {"elu_backward", {number, 1, 1, false, x}}, {"elu_backward", {1, number, 1, false, x}},
          {"elu_backward", {1, 1, number, false, x}}, {"rrelu_with_noise_backward", {x, x, 0, number, false, false}}};
}

Calls with_number_in_own_dtype(const Array& x, double number) {
  return {{"hardshrink", {number}},
          {"hardshrink_backward", {x, number}},
          {"softshrink_backward", {x, number}},
          {"logit", {number}},
          {"logit_backward", {x, number}}};
}

TEST_CASE("an activation refuses a number that the dtype it computes in cannot hold") {
  for (const char* backend : {"reference", "cpu"}) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      const Array x = elements(dtype, backend);
      const auto check = [&](const Calls& calls, bool fits) {
        for (const auto& call : calls) {
          INFO(fmt::format("{} in {} on {}", call.first, dtype, backend));
          CHECK_THAT(refusal(x, call.first, call.second), mentions(fits ? "no error" : "cannot hold"));
        }
      };
      for (const double number : {1e300, -1e300}) {
        check(with_number_in_accumulator(x, number), dtype == DType::float64);
        check(with_number_in_own_dtype(x, number), dtype == DType::float64);
      }
      check(with_number_in_accumulator(x, 70000), true);
      check(with_number_in_own_dtype(x, 70000), dtype != DType::float16);
      check(with_number_in_accumulator(x, INFINITY), true);
      check(with_number_in_own_dtype(x, INFINITY), true);
    }
  }
}

TEST_CASE("an activation's threshold is converted to the dtype of integers") {
  const Array x = elements(DType::int8);
  CHECK(x.call("ones_like").call("threshold_backward", {x, -0.5}).values<double>() == Numbers{0, 1, 1});
  CHECK(refusal(x, "threshold_backward", {x, 127}) == "no error");
  CHECK_THAT(refusal(x, "threshold_backward", {x, 128}), mentions("threshold is 128, which int8 cannot hold"));
  CHECK_THAT(refusal(x, "threshold_backward", {x, NAN}), mentions("cannot hold"));
}

TEST_CASE("an activation with random slopes needs finite bounds") {
  CHECK_THAT(refusal(elements(DType::float32), "rrelu", {0, INFINITY}), mentions("must be finite"));
}

}  // namespace
}  // namespace primref
