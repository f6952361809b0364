// The typed helpers that only call one prim. Inline, they would be compiled again for every rule.
#include <primref/prims/prims.h>

namespace primref {

Tensor clone(Builder& b, const Tensor& self, std::optional<MemoryFormat> format) { return b("clone", {self, format}); }

void copy_(Builder& b, const Tensor& self, const Tensor& src) { b("copy_", {self, src}); }

Tensor cast(Builder& b, const Tensor& self, DType dtype) {
  return self.dtype() == dtype ? self : b("_to_copy", {self, dtype});
}

Tensor cat(Builder& b, const Tensors& tensors, int64_t dim) { return b("cat", {tensors, dim}); }

Tensor full(Builder& b, Sizes shape, const Scalar& value, DType dtype) { return b("full", {shape, value, dtype}); }

Tensor scalar_tensor(Builder& b, const Scalar& value, DType dtype) { return full(b, {}, value, dtype); }

Tensor arange(Builder& b, const Size& count, DType dtype) { return b("arange.start_step", {0, count, 1, dtype}); }

Tensor empty(Builder& b, Sizes shape, DType dtype) {
  return b("empty_strided", {shape, contiguous_strides(shape), dtype});
}

Tensor index(Builder& b, const Tensor& self, const Tensors& indices) { return b("index.Tensor", {self, indices}); }

void index_put_(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values, Accumulate accumulate) {
  b("index_put_", {self, indices, values, accumulate == Accumulate::yes});
}

Tensor nonzero(Builder& b, const Tensor& self) { return b("nonzero", {self}); }

Tensors only_at(int64_t dim, const Tensor& index) {
  Tensors indices(dim);
  indices.push_back(index);
  return indices;
}

DType index_dtype_like(const Tensor& index, const Size& size) {
  return index.dtype() == DType::int32 && surely(size <= INT32_MAX) ? DType::int32 : DType::int64;
}

Tensor logical_and(Builder& b, const Tensor& x, const Tensor& y) { return binary(b, "bitwise_and", x, y); }

Tensor logical_or(Builder& b, const Tensor& x, const Tensor& y) { return binary(b, "bitwise_or", x, y); }

Tensor logical_not(Builder& b, const Tensor& x) { return b("bitwise_not", {x}); }

Tensor floor_divide(Builder& b, const Tensor& x, const Value& y) {
  return b(y.get_if<Tensor>() != nullptr ? "div.Tensor_mode" : "div.Scalar_mode", {x, y, "floor"});
}

Tensor sum(Builder& b, const Tensor& self, const Ints& dims, bool keepdim, std::optional<DType> dtype) {
  return b("sum.dim_IntList", {self, dims, keepdim, dtype});
}

Tensor amax(Builder& b, const Tensor& self, const Ints& dims, bool keepdim) { return b("amax", {self, dims, keepdim}); }

Tensor all(Builder& b, const Tensor& self) { return self.rank() == 0 ? self : b("all", {self}); }

Tensor cumsum(Builder& b, const Tensor& self, int64_t dim, DType dtype) { return b("cumsum", {self, dim, dtype}); }

}  // namespace primref
