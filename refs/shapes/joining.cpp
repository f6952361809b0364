// Ops that build a tensor from copies of others.
#include "families.h"

namespace primref {
namespace {

Tensor stack(Builder& b, const Tensors& tensors, int64_t dim) {
  if (tensors.empty()) fail("the list of tensors is empty");
  const Tensor& first = tensors.front();
  dim = wrap_dim(dim, first.rank() + 1);
  for (const Tensor& part : tensors) {
    require(b, equal_sizes(part.shape(), first.shape()), "{} and {} differ in shape", first, part);
  }
  // Joining along an existing dim gives the same elements, and the layout that PyTorch gives.
  if (dim < first.rank()) return view(b, cat(b, tensors, dim), with_new_dim(first.shape(), dim, std::ssize(tensors)));
  Tensors parts;
  for (const Tensor& part : tensors) parts.push_back(unsqueeze(b, part, dim));
  // The stride of the new dim is arbitrary here, and must not make the result look as if its channels were last.
  return b("contiguous", {cat(b, parts, dim)});
}

Tensor repeat(Builder& b, const Tensor& self, const Shape& repeats) {
  if (std::ssize(repeats) < self.rank()) fail("repeats {} must have an entry for each dim of {}", repeats, self);
  Shape sizes = self.shape();
  sizes.insert(sizes.begin(), repeats.size() - self.rank(), 1);
  Shape paired;
  Shape stretched;
  Shape shape;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    require(b, repeats[dim] >= 0, "repeats {} must not be negative", repeats);
    paired.append({1, sizes[dim]});
    stretched.append({repeats[dim], sizes[dim]});
    shape.push_back(repeats[dim] * sizes[dim]);
  }
  return view(b, clone(b, expand(b, view(b, self, paired), stretched), MemoryFormat::contiguous_format), shape);
}

Tensor tile(Builder& b, const Tensor& self, Shape dims) {
  dims.insert(dims.begin(), std::max<int64_t>(self.rank() - std::ssize(dims), 0), 1);
  return b("repeat", {self, dims});
}

template <bool kHorizontal>
Tensor stack_matrices(Builder& b, Tensors tensors) {
  if (tensors.empty()) fail("the list of tensors is empty");
  for (Tensor& part : tensors) part = b(kHorizontal ? "atleast_1d" : "atleast_2d", {part});
  return cat(b, tensors, kHorizontal && tensors.front().rank() > 1 ? 1 : 0);
}

}  // namespace

void define_joining(Registry& ops) {
  add_composite(ops, {
                         .signature = "hstack(Tensor[] tensors) -> Tensor",
                         .doc = "Joins vectors end to end, or matrices side by side.",
                         .rule = stack_matrices<true>,
                     });
  add_composite(ops, {
                         .signature = "vstack(Tensor[] tensors) -> Tensor",
                         .doc = "Joins along the first dim, with vectors as rows.",
                         .rule = stack_matrices<false>,
                     });
  add_composite(ops, {
                         .signature = "tile(Tensor self, SymInt[] dims) -> Tensor",
                         .doc = "`repeat`, with 1 for the leading dims that are left out.",
                         .rule = tile,
                     });
  add_composite(ops, {
                         .signature = "stack(Tensor[] tensors, int dim=0) -> Tensor",
                         .doc = "Joins tensors of one shape along a new dim.",
                         .rule = stack,
                     });
  add_composite(ops, {
                         .signature = "repeat(Tensor self, SymInt[] repeats) -> Tensor",
                         .doc = "Tiles self.",
                         .rule = repeat,
                     });
}

}  // namespace primref
