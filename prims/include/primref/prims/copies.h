#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_copies(Registry& ops);

Tensor clone(Builder& b, const Tensor& self, std::optional<MemoryFormat> format = std::nullopt);
void copy_(Builder& b, const Tensor& self, const Tensor& src);
Tensor cast(Builder& b, const Tensor& self, DType dtype);
Tensor cat(Builder& b, const Tensors& tensors, int64_t dim);

/// A new tensor with the shape, strides and offset of `layout`, into which `source` is broadcast.
Tensor copy_as(Builder& b, const Tensor& source, const Tensor& layout);

}  // namespace primref
