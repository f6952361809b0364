#include <primref/prims/prims.h>

namespace primref {

Ints inverse_permutation(const Ints& dims) {
  Ints inverse(dims.size());
  for (int64_t i = 0; i < std::ssize(dims); ++i) inverse[wrap_dim(dims[i], std::ssize(dims))] = i;
  return inverse;
}

Tensor view(Builder& b, const Tensor& self, Sizes shape) {
  return same(self.shape(), shape) ? self : b("view", {self, shape});
}

Tensor reshape(Builder& b, const Tensor& self, Sizes shape) {
  return view(b, view_strides(self, shape, &b.asserted) ? self : clone(b, self, MemoryFormat::contiguous_format),
              shape);
}

Tensor permute(Builder& b, const Tensor& self, const Ints& dims) {
  return dims == iota(self.rank()) ? self : b("permute", {self, dims});
}

Tensor transpose(Builder& b, const Tensor& self, int64_t dim0, int64_t dim1) {
  Ints dims = iota(self.rank());
  dim0 = wrap_dim(dim0, self);
  dim1 = wrap_dim(dim1, self);
  if (dim0 != dim1) std::swap(dims[dim0], dims[dim1]);
  return permute(b, self, dims);
}

Tensor expand(Builder& b, const Tensor& self, Sizes shape) {
  return same(self.shape(), shape) ? self : b("expand", {self, shape});
}

Tensor slice(Builder& b, const Tensor& self, int64_t dim, const Size& start, const Size& end) {
  return same(start, 0) && same(end, self.size(dim)) ? self : b("slice.Tensor", {self, dim, start, end});
}

Tensor select(Builder& b, const Tensor& self, int64_t dim, const Size& index) {
  return b("select.int", {self, dim, index});
}

Tensor unsqueeze(Builder& b, const Tensor& self, int64_t dim) {
  return view(b, self, with_new_dim(self.shape(), wrap_dim(dim, self.rank() + 1), 1));
}

Tensor flatten(Builder& b, const Tensor& self) { return reshape(b, self, self.numel()); }

Tensor at_least_1d(Builder& b, const Tensor& self) { return self.rank() == 0 ? flatten(b, self) : self; }

Tensor along_dim(Builder& b, const Tensor& vector, int64_t dim, int64_t rank) {
  return view(b, vector, with_size(Shape(std::max<int64_t>(rank - dim, 1), 1), 0, vector.numel()));
}

Tensor corner(Builder& b, Tensor self, Sizes shape) {
  for (int64_t dim = 0; dim < self.rank(); ++dim) self = slice(b, self, dim, 0, shape[dim]);
  return self;
}

bool is_repeated(const Tensor& tensor, int64_t dim) {
  return same(tensor.size(dim), 1) || (same(tensor.stride(dim), 0) && surely(tensor.size(dim) > 0));
}

Shape unrepeated_shape(const Tensor& tensor) {
  Shape shape = tensor.shape();
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (same(tensor.stride(dim), 0)) shape[dim] = min(shape[dim], 1);
  }
  return shape;
}

Tensor without_repeats(Builder& b, Tensor self) {
  for (int64_t dim = self.rank(); dim-- > 0;) {
    if (!same(self.stride(dim), 0) || same(self.size(dim), 1)) continue;
    self = is_repeated(self, dim) ? select(b, self, dim, 0) : slice(b, self, dim, 0, 1);
  }
  return self;
}

}  // namespace primref
