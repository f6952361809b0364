// Views, and ops that give a view where they can.
#include "families.h"
#include "parts.h"

namespace primref {
namespace {

Tensor unchanged(const Tensor& self) { return self; }

Tensor reshape_to(Builder& b, Checker& m, const Tensor& self, const Shape& shape) {
  const Shape resolved = resolve_shape(m, self, shape);
  // The -1 stays, so that the view checks at run time what symbolic sizes leave open.
  return b("view",
           {view_strides(self, resolved, &b.asserted) ? self : clone(b, self, MemoryFormat::contiguous_format), shape});
}

Tensor flatten_dims(Builder& b, const Tensor& self, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim(start_dim, self);
  const int64_t last = wrap_dim(end_dim, self);
  if (first > last) fail("start_dim {} comes after end_dim {}", start_dim, end_dim);
  if (self.rank() == 0) return flatten(b, self);
  Shape shape = self.shape();
  shape[first] = product(Sizes(shape).slice(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(b, self, shape);
}

Tensor unflatten(Builder& b, Checker& m, const Tensor& self, int64_t dim, const Shape& sizes) {
  if (self.rank() == 0 || sizes.empty()) fail("{} has no dim that can become {}", self, sizes);
  dim = wrap_dim(dim, self);
  const Shape parts = resolve_shape(m, Tensor::fresh(self.dtype(), self.size(dim)), sizes);
  require(b, product(parts) == self.size(dim), "the sizes {} do not make up dim {} of {}", sizes, dim, self);
  Shape shape = without_dim(self.shape(), dim);
  shape.insert(shape.begin() + dim, parts.begin(), parts.end());
  return view(b, self, shape);
}

Tensor squeeze(Builder& b, const Tensor& self, const Ints& dims) {
  const Ints named = wrap_dims(dims, self.rank());
  Shape shape;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    const bool is_named = llvm::is_contained(named, dim);
    if (is_named && same(self.size(dim), 1)) continue;
    if (is_named) require(b, self.size(dim) != 1, "dim {} of {} is 1, which would change the rank", dim, self);
    shape.push_back(self.size(dim));
  }
  return view(b, self, shape);
}

Tensor matrix_transpose(Builder& b, const Tensor& self) {
  if (self.rank() > 2) fail("{} has more than 2 dims", self);
  return transpose(b, self, 0, -1);
}

Tensor narrow(Builder& b, const Tensor& self, int64_t dim, const Size& start, const Size& length) {
  if (self.rank() == 0) fail("a 0-dim tensor has no dim to narrow");
  dim = wrap_dim(dim, self);
  const Size first = choose(start < 0, start + self.size(dim), start);
  require(b, length >= 0 && first >= 0 && first + length <= self.size(dim),
          "{} elements from {} on do not lie within dim {} of {}", length, start, dim, self);
  return slice(b, self, dim, first, first + length);
}

Tensors unbind(Builder& b, const Tensor& self, int64_t dim) {
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim to unbind");
  Tensors slices;
  for (int64_t i = 0; i < part_count(self.size(wrap_dim(dim, self))); ++i) slices.push_back(select(b, self, dim, i));
  return slices;
}

Size length_to_split(const Tensor& self, int64_t dim) {
  if (self.rank() == 0) fail("a 0-dim tensor has no dim to split");
  return self.size(wrap_dim(dim, self));
}

Tensors split_with_sizes(Builder& b, const Tensor& self, const Shape& sizes, int64_t dim) {
  const Size length = length_to_split(self, dim);
  const std::string message = fmt::format("the sizes {} do not make up dim {} of {}", sizes, dim, self);
  Size total = 0;
  for (const Size& size : sizes) {
    require(b, size >= 0, message);
    total += size;
  }
  require(b, total == length, message);
  Tensors parts;
  Size start = 0;
  for (const Size& size : sizes) {
    parts.push_back(b("slice.Tensor", {self, dim, start, start + size}));
    start += size;
  }
  return parts;
}

Tensors split(Builder& b, const Tensor& self, const Size& split_size, int64_t dim) {
  const Size length = length_to_split(self, dim);
  require(b, split_size > 0 || (split_size == 0 && length == 0), "split_size is {}, but must be positive", split_size);
  if (same(length, 0)) return {self};
  Shape sizes(part_count(-floor_div(-length, split_size)), split_size);
  sizes.back() = length - split_size * (std::ssize(sizes) - 1);
  return split_with_sizes(b, self, sizes, dim);
}

Tensors chunk(Builder& b, const Tensor& self, int64_t chunks, int64_t dim) {
  const Size length = length_to_split(self, dim);
  if (chunks <= 0) fail("chunks is {}, but must be positive", chunks);
  const Size each = floor_div(length + chunks - 1, chunks);
  if (length.is_concrete() && !same(length, 0)) return split(b, self, each, dim);
  Shape sizes(part_count(chunks), each);
  sizes.back() = length - each * (chunks - 1);
  require(b, sizes.back() > 0 || length == 0, "dim {} of {} gives fewer than {} chunks", dim, self, chunks);
  return split_with_sizes(b, self, sizes, dim);
}

}  // namespace

void define_reshaping(Registry& ops) {
  add_composite(ops, "alias(Tensor(a) self) -> Tensor(a)", "Self.", unchanged);
  add_composite(ops, "detach(Tensor(a) self) -> Tensor(a)", "Self, since there is no autograd.", unchanged);
  add_composite(ops, "lift_fresh(Tensor(a) self) -> Tensor(a)", "Self.", unchanged, Aliasing::same_handle);
  add_composite(ops, {.signature = "reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
                      .doc = "`view`, of a copy if the layout needs one.",
                      .rule = reshape_to,
                      .is_view_if = reshapes_in_place});
  add_composite(
      ops, "_unsafe_view(Tensor self, SymInt[] size) -> Tensor", "`view`.",
      [](Call& call) { return call.builder("view", call.args); }, Aliasing::view);
  add_composite(ops, "view_as(Tensor(a) self, Tensor other) -> Tensor(a)", "`view` with another tensor's shape.",
                [](Builder& b, const Tensor& self, const Tensor& other) { return view(b, self, other.shape()); });
  add_composite(ops, "expand_as(Tensor(a) self, Tensor other) -> Tensor(a)", "`expand` to another tensor's shape.",
                [](Builder& b, const Tensor& self, const Tensor& other) { return expand(b, self, other.shape()); });
  add_composite(ops, {.signature = "flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
                      .doc = "Merges a run of dims.",
                      .rule = flatten_dims,
                      .aliasing = Aliasing::same_handle,
                      .is_view_if = reshapes_in_place});
  add_composite(ops, "unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)",
                "Splits a dim into several.", unflatten);
  add_composite(ops, "unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", "Adds a dim of size 1.", unsqueeze);
  add_composite(ops, "squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)",
                "Drops those of the dims that have size 1.", squeeze);
  add_composite(ops, "squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", "Drops the dim if it has size 1.",
                [](Builder& b, const Tensor& self, int64_t dim) { return squeeze(b, self, {dim}); });
  add_composite(ops, "squeeze(Tensor(a) self) -> Tensor(a)", "Drops every dim of size 1.",
                [](Builder& b, const Tensor& self) { return squeeze(b, self, iota(self.rank())); });
  add_composite(ops, "transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", "Swaps two dims.", transpose);
  add_composite(ops, "t(Tensor(a) self) -> Tensor(a)", "Swaps the dims of a matrix.", matrix_transpose);
  add_composite(ops, "narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)",
                "A slice that must lie within the dim.", narrow);
  add_composite(ops, "unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", "Each position of a dim.", unbind);
  add_composite(ops, "split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
                "Slices of one size; the last may be shorter.", split);
  add_composite(ops, "split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
                "Slices of the given sizes.", split_with_sizes);
  add_composite(ops, "chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]",
                "At most `chunks` slices of one size.", chunk);
}

}  // namespace primref
