// Views that move, add or stretch dims, as NumPy has them.
#include "families.h"
#include "parts.h"

namespace primref {
namespace {

Tensor movedim(Builder& b, const Tensor& self, const Ints& source, const Ints& destination) {
  if (source.size() != destination.size())
    fail("source [{}] and destination [{}] differ in length", joined(source), joined(destination));
  const Ints from = wrap_dims(source, self.rank());
  const Ints to = wrap_dims(destination, self.rank());
  Ints order;
  int64_t next = 0;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    while (llvm::is_contained(from, next)) ++next;
    const auto* moved = llvm::find(to, dim);
    order.push_back(moved != to.end() ? from[moved - to.begin()] : next++);
  }
  return permute(b, self, order);
}

Tensor reverse_dims(Builder& b, const Tensor& self) {
  Ints order = iota(self.rank());
  std::ranges::reverse(order);
  return permute(b, self, order);
}

Tensor transpose_matrices(Builder& b, const Tensor& self) {
  if (self.rank() == 1) fail("{} must be a matrix, or a batch of them", self);
  return self.rank() == 0 ? self : transpose(b, self, -2, -1);
}

template <int64_t kRank>
Tensor at_least(Builder& b, const Tensor& self) {
  Shape shape = self.shape();
  while (std::ssize(shape) < kRank) shape.insert(shape.size() < 2 ? shape.begin() : shape.end(), 1);
  return view(b, self, shape);
}

Tensor unfold(Builder& b, const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  const int64_t dim = wrap_dim(dimension, self);
  if (size < 0 || step <= 0) fail("size is {} and step is {}, but they must be at least 0 and 1", size, step);
  require(b, self.size(dim) >= size, "a window of {} does not fit into dim {} of {}", size, dim, self);
  Shape shape = with_size(self.shape(), dim, max(floor_div(self.size(dim) - size, step) + 1, 0));
  Shape strides = with_size(self.strides(), dim, self.stride(dim) * step);
  shape.push_back(size);
  strides.push_back(self.stride(dim));
  return b("as_strided", {self, shape, strides});
}

Tensors broadcast_tensors(Builder& b, Tensors tensors) {
  Shape shape;
  for (const Tensor& part : tensors) {
    auto [wider, broadcasts] = try_broadcast(shape, part.shape());
    require(b, broadcasts, "{} does not broadcast with the shape {}", part, shape);
    shape = std::move(wider);
  }
  for (Tensor& part : tensors) part = expand(b, part, shape);
  return tensors;
}

Tensors meshgrid(Builder& b, Tensors tensors, std::string_view indexing) {
  if (tensors.empty()) fail("the list of tensors is empty");
  if (indexing != "ij" && indexing != "xy") fail("indexing is '{}', but must be ij or xy", indexing);
  const int64_t rank = std::ssize(tensors);
  Ints dims = iota(rank);
  if (indexing == "xy" && rank > 1) std::swap(dims[0], dims[1]);
  Shape shape;
  for (const int64_t dim : dims) shape.push_back(tensors[dim].numel());
  for (int64_t i = 0; i < rank; ++i) {
    if (tensors[i].rank() > 1) fail("{} must be a vector or a single number", tensors[i]);
    require_same_dtype(tensors.front(), "a tensor", tensors[i]);
    tensors[i] = expand(b, along_dim(b, tensors[i], dims[i], rank), shape);
  }
  return tensors;
}

Tensors split_at(Builder& b, const Tensor& self, const Shape& indices, int64_t dim) {
  Tensors parts;
  Size start = 0;
  for (const Size& end : indices) parts.push_back(b("slice.Tensor", {self, dim, std::exchange(start, end), end}));
  parts.push_back(b("slice.Tensor", {self, dim, start}));
  return parts;
}

Tensors split_evenly(Builder& b, const Tensor& self, int64_t sections, int64_t dim) {
  if (sections <= 0) fail("sections is {}, but must be positive", sections);
  const Size length = self.size(wrap_dim(dim, self));
  Shape ends;
  for (int64_t i = 1; i < part_count(sections); ++i)
    ends.push_back(floor_div(length, sections) * i + min(mod(length, sections), i));
  return split_at(b, self, ends, dim);
}

}  // namespace

void define_axes(Registry& ops) {
  constexpr const char* kMoves = "Moves dims to new places; the others keep their order.";
  add_composite(ops, "movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)", kMoves, movedim);
  add_composite(ops, "movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", kMoves,
                [](Builder& b, const Tensor& self, int64_t source, int64_t destination) {
                  return movedim(b, self, {source}, {destination});
                });
  add_composite(ops, "swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)", "`transpose`.", transpose);
  add_composite(ops, "numpy_T(Tensor(a) self) -> Tensor(a)", "Reverses the order of the dims.", reverse_dims);
  add_composite(ops, "mT(Tensor(a) self) -> Tensor(a)", "Swaps the last two dims.", transpose_matrices);
  add_composite(ops, "atleast_1d(Tensor self) -> Tensor", "Self with at least 1 dim.", at_least<1>,
                Aliasing::same_handle);
  add_composite(ops, "atleast_2d(Tensor self) -> Tensor", "Self with at least 2 dims.", at_least<2>,
                Aliasing::same_handle);
  add_composite(ops, "atleast_3d(Tensor self) -> Tensor", "Self with at least 3 dims.", at_least<3>,
                Aliasing::same_handle);
  add_composite(ops, {
                         .signature = "ravel(Tensor(a) self) -> Tensor(a)",
                         .doc = "Self as a contiguous vector.",
                         .rule = [](Builder& b, const Tensor& self) { return flatten(b, b("contiguous", {self})); },
                         .is_view_if =
                             [](const Args& args, const Tensor&) {
                               return std::optional(is_laid_out(args.front().tensor(),
                                                                contiguous_strides(args.front().tensor().shape())));
                             },
                     });
  add_composite(ops, {
                         .signature = "reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
                         .doc = "`reshape` to another tensor's shape.",
                         .rule =
                             [](Builder& b, const Tensor& self, const Tensor& other) {
                               return b("reshape", {self, other.shape()});
                             },
                         .is_view_if = reshapes_in_place,
                     });
  add_composite(ops, "broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)", "`expand`.",
                [](Call& call) { return call.builder("expand", call.args); });
  add_composite(ops, "broadcast_tensors(Tensor[] tensors) -> Tensor[]", "Expands tensors to their common shape.",
                broadcast_tensors, Aliasing::view);
  constexpr const char* kGrid = "Stretches each vector along its own dim of a grid.";
  add_composite(ops, "meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", kGrid, meshgrid,
                Aliasing::view);
  add_composite(
      ops, "meshgrid(Tensor[] tensors) -> Tensor[]", kGrid,
      [](Builder& b, const Tensors& tensors) { return meshgrid(b, tensors, "ij"); }, Aliasing::view);
  add_composite(ops, "unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)",
                "Windows that slide along a dim, as a new last dim.", unfold);
  add_composite(ops, "tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]",
                "Slices whose sizes differ by 1 at most.", split_evenly);
  add_composite(ops, "tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]",
                "The slices between positions.", split_at);
  add_composite(ops, "split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
                "`split_with_sizes`.",
                [](Call& call) { return call.builder.call(call.builder.ops().at("split_with_sizes"), call.args); });
}

}  // namespace primref
