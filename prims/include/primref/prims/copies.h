#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_copies(Registry& ops);

inline Tensor clone(Builder& b, const Tensor& self, std::optional<MemoryFormat> format = std::nullopt) {
  return b("clone", {self, format});
}
inline void copy_(Builder& b, const Tensor& self, const Tensor& src) { b("copy_", {self, src}); }
inline Tensor cast(Builder& b, const Tensor& self, DType dtype) {
  return self.dtype() == dtype ? self : b("_to_copy", {self, dtype});
}
inline Tensor cat(Builder& b, const Tensors& tensors, int64_t dim) { return b("cat", {tensors, dim}); }

/// A new tensor with the shape, strides and offset of `layout`, into which `source` is broadcast.
Tensor copy_as(Builder& b, const Tensor& source, const Tensor& layout);

}  // namespace primref
