#include <primref/conform/compare.h>
#include <primref/core/large_unsigned.h>
#include <primref/core/text.h>

#include <cstring>

namespace primref {
namespace {

bool is_nan(Complex value) { return std::isnan(value.real()) || std::isnan(value.imag()); }

}  // namespace

bool is_close(const std::byte* expected, const std::byte* actual, DType dtype, Tolerance tolerance) {
  if (is_exact(dtype)) return load<int64_t>(expected, dtype) == load<int64_t>(actual, dtype);
  const auto want = load<Complex>(expected, dtype);
  const auto got = load<Complex>(actual, dtype);
  if (want == got || (is_nan(want) && is_nan(got))) return true;
  const double distance = std::abs(got - want);
  return std::isfinite(distance) && distance <= tolerance.atol + tolerance.rtol * std::abs(want);
}

Tolerance Tolerance::for_models(DType dtype) {
  if (dtype == DType::bfloat16) return {2e-2, 1e-2};
  if (dtype == DType::float16) return {4e-3, 2e-3};
  return real_dtype(dtype) == DType::float64 ? Tolerance{1e-7, 1e-9} : Tolerance{1e-4, 1e-5};
}

std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Agreement agrees) {
  if (expected.dtype() != actual.dtype() || !same(expected.shape(), actual.shape())) {
    return fmt::format("it is {}, where {} is expected", actual, expected);
  }
  const Elements want(expected);
  const Elements got(actual);
  const int64_t size = size_of(expected.dtype());
  std::string first;
  int64_t count = 0;
  for_each_position(expected.shape(), [&](Position at) {
    if (std::memcmp(want.at(at), got.at(at), size) == 0 || agrees(at, want.at(at), got.at(at)) || count++ > 0) return;
    first = fmt::format("element [{}] is {}, where {} is expected", joined(at), describe_element(got, at),
                        describe_element(want, at));
  });
  if (count == 0) return std::nullopt;
  return fmt::format("{} ({} of {} differ)", first, count, expected.numel());
}

std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Tolerance tolerance) {
  return difference(expected, actual, [&](Position, const std::byte* want, const std::byte* got) {
    return is_close(want, got, expected.dtype(), tolerance);
  });
}

}  // namespace primref
