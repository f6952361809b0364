#include <primref/meta/dims.h>

namespace primref {
namespace {

/// For sizes that are equal unless one is 1. Unlike a choice between them, this has bounds and is one product.
Size stretched(const Size& a, const Size& b) { return max(a, b) * min(min(a, b), 1); }

/// Whether `size` was stretched from `part`, in at most so many steps.
bool is_stretched_from(const Size& size, const Size& part, int steps) {
  if (same(size, part)) return true;
  if (steps == 0) return false;
  return llvm::any_of(size.kind() == Size::Kind::product ? size.operands() : Sizes(size), [&](const Size& factor) {
    if (factor.kind() != Size::Kind::max) return false;
    const Sizes both = factor.operands();
    return llvm::any_of(both, [&](const Size& one) { return is_stretched_from(one, part, steps - 1); }) &&
           same(size, stretched(both[0], both[1]));
  });
}

}  // namespace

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

std::pair<Shape, Condition> try_broadcast(Sizes a, Sizes b) { return try_broadcast(a, b, nullptr); }

std::pair<Shape, Condition> try_broadcast(Sizes a, Sizes b, const SizeFacts* asserted) {
  constexpr int kSteps = 3;
  const auto knows = [&](const Condition& holds) {
    return asserted != nullptr ? asserted->imply(holds) : surely(holds);
  };
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape = to_shape(a);
  Condition possible = true;
  for (size_t dim = 0; dim < b.size(); ++dim) {
    Size& size = shape[a.size() - b.size() + dim];
    const Size& other = b[dim];
    if (same(size, other) || same(other, 1)) continue;
    if (same(size, 1)) {
      size = other;
      continue;
    }
    const Condition are_equal = size == other;
    possible = possible && (are_equal || size == 1 || other == 1);
    if (size.is_concrete()) continue;
    if (other.is_concrete()) {
      size = other;
    } else if (knows(are_equal)) {
      if (brief(other).size() < brief(size).size() && !other.is_long()) size = other;
    } else if (!is_stretched_from(size, other, kSteps) && !knows(size != 1)) {
      size = is_stretched_from(other, size, kSteps) || knows(other != 1) ? other : stretched(size, other);
    }
  }
  return {std::move(shape), possible};
}

Shape broadcast(Checker& m, Sizes a, Sizes b) {
  auto [shape, possible] = try_broadcast(a, b, m.asserted);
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
