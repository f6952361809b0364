#include <primref/meta/dims.h>

namespace primref {

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count) fail(ErrorKind::index, "dim is {}, outside [{}, {})", dim, -count, count);
  return dim < 0 ? dim + count : dim;
}

Ints wrap_dims(const Ints& dims, int64_t rank) {
  Ints wrapped;
  for (const int64_t dim : dims) {
    const int64_t next = wrap_dim(dim, rank);
    if (llvm::is_contained(wrapped, next)) fail("[{}] names dim {} twice", joined(dims), next);
    wrapped.push_back(next);
  }
  return wrapped;
}

Shape with_size(Sizes sizes, int64_t dim, const Size& size) {
  Shape result = to_shape(sizes);
  if (!result.empty()) result[dim] = size;
  return result;
}

Shape without_dim(Sizes sizes, int64_t dim) {
  Shape result = to_shape(sizes);
  if (!result.empty()) result.erase(result.begin() + dim);
  return result;
}

Shape with_new_dim(Sizes sizes, int64_t dim, const Size& size) {
  Shape result = to_shape(sizes);
  result.insert(result.begin() + dim, size);
  return result;
}

std::pair<Shape, Condition> try_broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape = to_shape(a);
  Condition possible = true;
  for (size_t dim = 0; dim < b.size(); ++dim) {
    Size& size = shape[a.size() - b.size() + dim];
    const Size& other = b[dim];
    if (same(size, other) || same(other, 1)) continue;
    possible = possible && (size == other || size == 1 || other == 1);
    size = possibly(other == 1) ? choose(size == 1, other, size) : other;
  }
  return {std::move(shape), possible};
}

Shape broadcast(Checker& m, Sizes a, Sizes b) {
  auto [shape, possible] = try_broadcast(a, b);
  m.require(possible, "the shapes {} and {} do not broadcast", a, b);
  return shape;
}

Condition broadcasts_to(Sizes from, Sizes to) {
  if (from.size() > to.size()) return false;
  to = to.take_back(from.size());
  Condition possible = true;
  for (size_t dim = 0; dim < from.size(); ++dim) possible = possible && (from[dim] == to[dim] || from[dim] == 1);
  return possible;
}

Shape broadcast_strides(const Tensor& tensor, Sizes shape) {
  Shape strides(shape.size(), 0);
  const size_t added = shape.size() - tensor.rank();
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const Size& size = tensor.shape()[dim];
    strides[added + dim] =
        same(size, shape[added + dim]) ? tensor.stride(dim) : choose(size == 1, 0, tensor.stride(dim));
  }
  return strides;
}

}  // namespace primref
