#include <primref/conform/compare.h>
#include <primref/core/elements.h>
#include <primref/core/text.h>

namespace primref {
namespace {

bool is_nan(Complex value) { return std::isnan(value.real()) || std::isnan(value.imag()); }

bool is_close(Complex expected, Complex actual, Tolerance tolerance) {
  if (expected == actual || (is_nan(expected) && is_nan(actual))) return true;
  const double distance = std::abs(actual - expected);
  return std::isfinite(distance) && distance <= tolerance.atol + tolerance.rtol * std::abs(expected);
}

}  // namespace

Tolerance Tolerance::for_models(DType dtype) {
  if (dtype == DType::bfloat16) return {2e-2, 1e-2};
  if (dtype == DType::float16) return {4e-3, 2e-3};
  return real_dtype(dtype) == DType::float64 ? Tolerance{1e-7, 1e-9} : Tolerance{1e-4, 1e-5};
}

std::optional<std::string> difference(const Tensor& expected, const Tensor& actual, Tolerance tolerance) {
  if (expected.dtype() != actual.dtype() || !same(expected.shape(), actual.shape())) {
    return fmt::format("it is {}, where {} is expected", actual, expected);
  }
  const Elements want(expected);
  const Elements got(actual);
  std::string first;
  int64_t count = 0;
  for_each_position(expected.shape(), [&](Position at) {
    const bool agrees = is_exact(expected.dtype()) ? want.get<int64_t>(at) == got.get<int64_t>(at)
                                                   : is_close(want.get<Complex>(at), got.get<Complex>(at), tolerance);
    if (agrees || count++ > 0) return;
    first = fmt::format("element [{}] is {}, where {} is expected", joined(at), got.scalar(at), want.scalar(at));
  });
  if (count == 0) return std::nullopt;
  return fmt::format("{} ({} of {} differ)", first, count, expected.numel());
}

}  // namespace primref
