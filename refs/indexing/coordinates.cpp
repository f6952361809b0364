#include <primref/prims/prims.h>
#include <primref/refs/coordinates.h>

namespace primref {

Selection select_along(Builder& b, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self);
  Tensor varying = at_least_1d(b, index);
  const Shape shape = varying.shape();
  Selection selection{corner(b, at_least_1d(b, self), with_size(shape, dim, self.size(dim))), {}};
  // An outer or inner dim along which the index doesn't change needs no index: whole rows move.
  int64_t first = 0;
  int64_t last = varying.rank() - 1;
  for (; last > dim && is_repeated(varying, last); --last) varying = select(b, varying, last, 0);
  for (; first < dim && is_repeated(varying, 0); ++first) varying = select(b, varying, 0, 0);
  selection.indices.resize(first);
  for (int64_t d = first; d <= last; ++d) {
    selection.indices.push_back(
        d == dim ? varying : along_dim(b, arange(b, shape[d], index_dtype_like(index, shape[d])), d, last + 1));
  }
  return selection;
}

Selection select_flat(Builder& b, const Tensor& self, const Tensor& index) {
  if (view_strides(self, self.numel())) return {flatten(b, self), {index}};
  // A negative position gives a negative first coordinate and the right others.
  Selection selection{self, Tensors(self.rank())};
  Tensor rest = with_room_for(b, index, self.numel());
  for (int64_t dim = self.rank() - 1; dim > 0; --dim) {
    const Size size = max(self.size(dim), 1);
    selection.indices[dim] = remainder(b, rest, size);
    rest = floor_divide(b, rest, size);
  }
  selection.indices.front() = rest;
  return selection;
}

Tensor with_room_for(Builder& b, const Tensor& index, const Size& largest) {
  return cast(b, index, index_dtype_like(index, largest));
}

}  // namespace primref
