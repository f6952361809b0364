// A Scalar's integers are int64, so `Elements::scalar` gives a uint64 of 2^63 or more as the negative number with the
// same bits. That suits a move. Code that computes with the value, or shows it, uses these.
#pragma once

#include <primref/core/elements.h>
#include <primref/core/error.h>

namespace primref {

/// The element, if it is a uint64 that int64 cannot hold.
inline std::optional<uint64_t> large_unsigned(const Elements& elements, Position at) {
  const auto bits = elements.get<int64_t>(at);
  const bool has_wrapped = bits < 0 && elements.get<double>(at) > 0 && elements.scalar(at).integer() != nullptr;
  return has_wrapped ? std::optional(static_cast<uint64_t>(bits)) : std::nullopt;
}

inline std::string describe_element(const Elements& elements, Position at) {
  const std::optional<uint64_t> large = large_unsigned(elements, at);
  return large ? std::to_string(*large) : describe(elements.scalar(at));
}

/// The one element of a tensor, as a number for sizes and arguments.
inline Scalar only_number(const Tensor& tensor) {
  const Elements elements(tensor);
  const Ints first(tensor.rank(), 0);
  if (const std::optional<uint64_t> large = large_unsigned(elements, first))
    fail(ErrorKind::unsupported, "{} holds {}, and primref's integer numbers are int64", tensor, *large);
  return elements.scalar(first);
}

}  // namespace primref
