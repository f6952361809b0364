#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_creation(Registry& ops);

/// The keyword arguments that every factory has.
inline constexpr std::string_view kFactoryOptions =
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

/// `value` must be a number that can fill the tensor.
void require_fills(Checker& m, std::string_view name, const Scalar& value, const Tensor& tensor);

inline Tensor full(Builder& b, Sizes shape, const Scalar& value, DType dtype) {
  return b("full", {shape, value, dtype});
}
inline Tensor scalar_tensor(Builder& b, const Scalar& value, DType dtype) { return full(b, {}, value, dtype); }
inline Tensor arange(Builder& b, const Size& count, DType dtype) {
  return b("arange.start_step", {0, count, 1, dtype});
}
inline Tensor empty(Builder& b, Sizes shape, DType dtype) {
  return b("empty_strided", {shape, contiguous_strides(shape), dtype});
}

}  // namespace primref
