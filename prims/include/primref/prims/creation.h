#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_creation(Registry& ops);

/// The keyword arguments that every factory has.
inline constexpr std::string_view kFactoryOptions =
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

/// `value` must be a number that can fill the tensor.
void require_fills(Checker& m, std::string_view name, const Scalar& value, const Tensor& tensor);

Tensor full(Builder& b, Sizes shape, const Scalar& value, DType dtype);
Tensor scalar_tensor(Builder& b, const Scalar& value, DType dtype);
Tensor arange(Builder& b, const Size& count, DType dtype);
Tensor empty(Builder& b, Sizes shape, DType dtype);

}  // namespace primref
