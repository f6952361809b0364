#include <primref/core/element.h>
#include <primref/core/scalar.h>
#include <primref/core/text.h>

#include <array>

namespace primref {
namespace {

bool real_fits(double value, DType dtype) {
  if (!is_integer(dtype)) return !std::isfinite(value) || std::fabs(value) <= largest_finite(dtype);
  const Interval range = integer_range(dtype);
  return value >= static_cast<double>(range.low) && value <= static_cast<double>(range.high);
}

std::string float_text(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace

template <class T>
T Scalar::as() const {
  if (const Size* size = integer()) return convert<T>(size->value());
  if (const double* real = std::get_if<double>(&value_)) return convert<T>(*real);
  if (const bool* flag = std::get_if<bool>(&value_)) return convert<T>(*flag);
  return convert<T>(std::get<Complex>(value_));
}

template bool Scalar::as() const;
template int64_t Scalar::as() const;
template double Scalar::as() const;
template Complex Scalar::as() const;

Condition Scalar::fits(DType dtype) const {
  if (dtype == DType::boolean || category() == Category::boolean) return true;
  if (const Size* size = integer()) {
    if (!is_integer(dtype) && largest_finite(dtype) > 0x1p63) return true;
    const int64_t high = is_integer(dtype) ? integer_range(dtype).high : static_cast<int64_t>(largest_finite(dtype));
    // An unsigned dtype takes a negative number of its own magnitude, and wraps it.
    return *size >= std::min(is_integer(dtype) ? integer_range(dtype).low : 0, -high) && *size <= high;
  }
  const auto number = as<Complex>();
  return real_fits(number.real(), dtype) && (is_complex(dtype) ? real_fits(number.imag(), dtype) : number.imag() == 0);
}

Scalar Scalar::cast_to(DType dtype) const {
  if (!is_concrete()) return *this;
  std::array<std::byte, sizeof(Complex)> element{};
  store_scalar(element.data(), dtype, *this);
  return load_scalar(element.data(), dtype);
}

std::string describe(const Scalar& scalar) {
  switch (scalar.category()) {
    case Category::boolean:
      return scalar.as<bool>() ? "True" : "False";
    case Category::integer:
      return describe(*scalar.integer());
    case Category::floating:
      return float_text(scalar.as<double>());
    default:
      return fmt::format("({}{:+}j)", scalar.as<Complex>().real(), scalar.as<Complex>().imag());
  }
}

}  // namespace primref
