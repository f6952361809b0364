// The views. Their meta rules say all there is to them, so they have no loops.
#include <primref/prims/prims.h>

namespace primref {
namespace {

Size from_end(const Size& position, const Size& size) {
  return possibly(position < 0) ? choose(position < 0, position + size, position) : position;
}

Tensor view_meta(Checker& m, const Tensor& self, const Shape& size) {
  Shape shape = resolve_shape(m, self, size);
  auto strides = view_strides(self, shape, m.asserted);
  if (!strides && !(is_concrete(self.shape()) && is_concrete(self.strides()) && is_concrete(shape))) {
    m.may_refuse_data();
    strides = strides_if_viewable(self, shape);
  }
  if (!strides)
    fail("{} with strides {} cannot be seen as {} without a copy; use reshape", self, self.strides(), shape);
  return self.view(std::move(shape), std::move(*strides), self.offset());
}

Tensor permute_meta(const Tensor& self, const Ints& dims) {
  if (std::ssize(dims) != self.rank()) fail("[{}] must name each dim of {}", joined(dims), self);
  Shape shape;
  Shape strides;
  for (const int64_t dim : wrap_dims(dims, self.rank())) {
    shape.push_back(self.size(dim));
    strides.push_back(self.stride(dim));
  }
  return self.view(shape, strides, self.offset());
}

Tensor expand_meta(Checker& m, const Tensor& self, const Shape& size) {
  const int64_t added = std::ssize(size) - self.rank();
  if (added < 0) fail("{} has more dims than the shape {}", self, size);
  Shape shape = size;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (dim >= added && same(shape[dim], -1)) shape[dim] = self.size(dim - added);
    m.require(shape[dim] >= 0, "the shape {} has a negative size in dim {}", size, dim);
  }
  m.require(broadcasts_to(self.shape(), shape), "{} does not stretch to the shape {}", self, size);
  Shape strides = broadcast_strides(self, shape);
  for (int64_t dim = self.rank() > 0 ? added : 0; dim-- > 0;) {
    if (same(shape[dim], 1)) strides[dim] = shape[dim + 1] * strides[dim + 1];
  }
  return self.view(shape, strides, self.offset());
}

/// The first position of a slice, and the distance to its end, which may be negative.
std::pair<Size, Size> slice_span(Checker& m, const Size& size, const std::optional<Size>& start,
                                 const std::optional<Size>& end) {
  // No dim is this long, and a position beyond it could overflow in a sum.
  constexpr int64_t kFar = INT64_C(1) << 61;
  const auto position = [&](const Size& given) {
    if (!given.is_concrete()) return m.knows(given >= 0) ? given : from_end(given, size);
    if (size.is_concrete()) return min(max(from_end(given, size), 0), size);
    return given.value() >= kFar ? size : given.value() <= -kFar ? 0 : from_end(given, size);
  };
  const auto within_dim = [&](const Size& at) { return m.knows(at <= size) ? at : min(at, size); };
  Size first = start ? position(*start) : 0;
  if (!m.knows(first >= 0)) first = max(first, 0);
  // Clamping each end on one side only keeps the length simple. The other side can only make it negative.
  return {within_dim(first), (end ? within_dim(position(*end)) : size) - first};
}

Tensor slice_meta(Checker& m, const Tensor& self, int64_t dim, const std::optional<Size>& start,
                  const std::optional<Size>& end, const Size& step) {
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim to slice");
  dim = wrap_dim(dim, self);
  m.require(step > 0, "step is {}, but must be positive", step);
  const auto [first, length] = slice_span(m, self.size(dim), start, end);
  const Size steps = floor_div(length - 1, step) + 1;
  const Size count = m.knows(length >= 0) ? steps : max(steps, 0);
  // A step past any tensor's end takes one element at most, and would overflow as a stride.
  const Size stride = surely(step > Size(INT64_C(1) << 48)) ? self.stride(dim) : self.stride(dim) * step;
  return self.view(with_size(self.shape(), dim, count), with_size(self.strides(), dim, stride),
                   self.offset() + first * self.stride(dim));
}

Tensor select_meta(Checker& m, const Tensor& self, int64_t dim, const Size& index) {
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim to select from");
  dim = wrap_dim(dim, self);
  const Size size = self.size(dim);
  m.require(ErrorKind::index, size > 0 && index >= -size && index < size,
            "index is {}, outside [{}, {}) for dim {} of {}", index, -size, size, dim, self);
  return self.view(without_dim(self.shape(), dim), without_dim(self.strides(), dim),
                   self.offset() + from_end(index, size) * self.stride(dim));
}

Tensor diagonal_meta(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const Ints dims = wrap_dims({dim1, dim2}, self.rank());
  const Size row = max(-Size(offset), 0);
  const Size column = max(offset, 0);
  const Size length = max(min(self.size(dims[0]) - row, self.size(dims[1]) - column), 0);
  const auto then = [&](Sizes sizes, const Size& last) {
    Shape rest = without_dim(without_dim(sizes, std::max(dims[0], dims[1])), std::min(dims[0], dims[1]));
    rest.push_back(last);
    return rest;
  };
  const Size skipped = same(length, 0) ? 0 : row * self.stride(dims[0]) + column * self.stride(dims[1]);
  return self.view(then(self.shape(), length), then(self.strides(), self.stride(dims[0]) + self.stride(dims[1])),
                   self.offset() + skipped);
}

Tensor as_strided_meta(Checker& m, const Tensor& self, const Shape& size, const Shape& stride,
                       const std::optional<Size>& storage_offset) {
  Tensor result = self.view(size, stride, storage_offset.value_or(self.offset()));
  if (self.has_data() || (self.storage()->bytes > 0 && result.is_concrete())) {
    m.require(result.bytes_needed() <= self.storage()->bytes,
              "{} with strides {} at offset {} leaves a storage of {} bytes", result, stride, result.offset(),
              self.storage()->bytes);
  } else if (!surely(result.offset() + result.span() <= self.offset() + self.span())) {
    m.may_refuse_data();
  }
  return result;
}

/// Also serves `expand`, since only an `expand` that repeats nothing can be written through.
Tensor undo_view(const ViewWrite& w) { return reshape(w.builder, w.value, w.args[0].tensor().shape()); }

Tensor undo_permute(const ViewWrite& w) {
  return permute(w.builder, w.value, inverse_permutation(unpack<Ints>(w.args[1])));
}

Tensor undo_slice(const ViewWrite& w) {
  return w.builder("slice_scatter", {w.args[0], w.value, w.args[1], w.args[2], w.args[3], w.args[4]});
}

Tensor undo_select(const ViewWrite& w) {
  return w.builder("select_scatter", {w.args[0], w.value, w.args[1], w.args[2]});
}

Tensor undo_diagonal(const ViewWrite& w) {
  Builder& b = w.builder;
  const Tensor& self = w.args[0].tensor();
  const auto offset = unpack<Size>(w.args[1]);
  const Ints pair = wrap_dims({unpack<int64_t>(w.args[2]), unpack<int64_t>(w.args[3])}, self.rank());
  Ints order = iota(self.rank());
  llvm::erase_if(order, [&](int64_t dim) { return llvm::is_contained(pair, dim); });
  order.append(pair);
  Tensors indices(self.rank() - 2);
  for (const Size& start : {max(-offset, 0), max(offset, 0)})
    indices.push_back(b("arange.start_step", {start, start + w.value.shape().back(), 1, w.index_dtype}));
  return permute(b, b("index_put", {permute(b, self, order), indices, w.value}), inverse_permutation(order));
}

}  // namespace

Shape resolve_shape(Checker& m, const Tensor& self, const Shape& size) {
  Shape shape = size;
  Size* open = nullptr;
  for (Size& extent : shape) {
    if (same(extent, -1) && open == nullptr) {
      open = &extent;
      extent = 1;
    }
    m.require(extent >= 0, "the shape {} may have one -1, and no other negative size", size);
  }
  if (open != nullptr) {
    const Size others = product(shape);
    m.require(others != 0, "the -1 in {} could be any size, since the other sizes hold nothing", size);
    *open = floor_div(self.numel(), others);
  }
  m.require(product(shape) == self.numel(), "the shape {} does not hold the {} elements of {}", size, self.numel(),
            self);
  return shape;
}

void define_views(Registry& ops) {
  ops.add({
      .signature = "view(Tensor(a) self, SymInt[] size) -> Tensor(a)",
      .doc = "The same elements, in row-major order, under another shape.",
      .meta = view_meta,
      .inverse = undo_view,
  });
  ops.add({
      .signature = "permute(Tensor(a) self, int[] dims) -> Tensor(a)",
      .doc = "Reorders the dims.",
      .meta = permute_meta,
      .inverse = undo_permute,
  });
  ops.add({
      .signature = "expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
      .doc = "Repeats dims of size 1, and adds leading dims, with stride 0.",
      .meta = expand_meta,
      .inverse = undo_view,
  });
  ops.add({
      .signature =
          "slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
      .doc = "Python's `start:end:step` along one dim.",
      .meta = slice_meta,
      .inverse = undo_slice,
      .works_along_dim = true,
  });
  ops.add({
      .signature = "select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
      .doc = "One position of a dim, without that dim.",
      .meta = select_meta,
      .inverse = undo_select,
      .works_along_dim = true,
  });
  ops.add({
      .signature = "diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
      .doc = "A diagonal of two dims, as the last dim.",
      .meta = diagonal_meta,
      .inverse = undo_diagonal,
  });
  ops.add({
      .signature =
          "as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)",
      .doc = "Any window onto self's storage.",
      .meta = as_strided_meta,
      .uses_addresses = true,
  });
}

}  // namespace primref
