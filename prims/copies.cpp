#include <primref/core/elements.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

using Format = std::optional<MemoryFormat>;

Tensor copy_of(const Tensor& self, DType dtype, Format format) {
  return Tensor::fresh(dtype, self.shape(), strides_like(self, format.value_or(MemoryFormat::preserve_format)));
}

Tensor to_copy_meta(Call& call, const Tensor& self, std::optional<DType> dtype) {
  return copy_of(self, dtype.value_or(self.dtype()), unpack<Format>(call.args.back()));
}

void copy_loop(const Result& out, const Tensor& self) { copy_elements(out, self); }

void check_copy(Checker& m, const Tensor& self, const Tensor& src) {
  if (same_window(self, src)) return;
  m.require(broadcasts_to(src.shape(), self.shape()), "src {} does not broadcast to self {}", src, self);
  require_unexpanded(self);
  require_overlap(m, Overlap::identical, self, "src", src);
}

/// For old programs' sake, `cat` passes over a tensor of shape [0] whatever the others' shapes are.
bool is_placeholder(const Tensor& tensor) { return same(tensor.shape(), Shape{0}); }

void cat_loop(const Result& out, const Tensors& tensors, int64_t dim) {
  if (same(out.numel(), 0)) return;
  dim = wrap_dim(dim, out);
  Size start = 0;
  for (const Tensor& part : tensors) {
    if (is_placeholder(part)) continue;
    copy_elements(out.view(part.shape(), out.strides(), start * out.stride(dim)), part);
    start += part.size(dim);
  }
}

/// By halves, since adding one symbolic size to a sum takes as long as the sum has terms.
Size total(Sizes sizes) {
  if (sizes.size() < 2) return sizes.empty() ? 0 : sizes.front();
  return total(sizes.take_front(sizes.size() / 2)) + total(sizes.drop_front(sizes.size() / 2));
}

Tensor cat_meta(Checker& m, const Tensors& tensors, int64_t dim) {
  if (tensors.empty()) fail(ErrorKind::value, "the list of tensors is empty");
  const auto* first = llvm::find_if_not(tensors, is_placeholder);
  DType dtype = tensors.front().dtype();
  MemoryFormat format = suggested_format(tensors.front());
  Shape lengths;
  for (const Tensor& part : tensors) {
    if (part.rank() == 0) fail("a 0-dim tensor has no dim to join along");
    dtype = promote(dtype, part.dtype());
    if (suggested_format(part) != format) format = MemoryFormat::contiguous_format;
    if (is_placeholder(part)) continue;
    dim = wrap_dim(dim, *first);
    m.require(part.rank() == first->rank(), "{} and {} differ in rank", *first, part);
    m.require(equal_sizes(without_dim(part.shape(), dim), without_dim(first->shape(), dim)),
              "{} and {} differ outside dim {}", *first, part, dim);
    lengths.push_back(part.size(dim));
  }
  const Shape shape = first == tensors.end() ? Shape{0} : with_size(first->shape(), dim, total(lengths));
  return Tensor::fresh(dtype, shape, strides_in(format, shape));
}

}  // namespace

Tensor copy_as(Builder& b, const Tensor& source, const Tensor& layout) {
  const std::optional<Ints> order = dense_order(layout);
  if (order && (same(layout.offset(), 0) || same(layout.numel(), 0))) {
    const Tensor whole = expand(b, source, layout.shape());
    if (has_strides(layout, strides_like(whole))) return clone(b, whole);
    const Tensor ordered = clone(b, permute(b, whole, *order), MemoryFormat::contiguous_format);
    return permute(b, ordered, inverse_permutation(*order));
  }
  const Tensor room = empty(b, layout.offset() + max(layout.span(), 0), source.dtype());
  Tensor result = b("as_strided", {room, layout.shape(), layout.strides(), layout.offset()});
  copy_(b, result, source);
  return result;
}

void define_copies(Registry& ops) {
  ops.add({
      .signature = "clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
      .doc = "A copy.",
      .meta = [](const Tensor& self, Format format) { return copy_of(self, self.dtype(), format); },
      .loop = copy_loop,
      .kind = OpKind::copy,
  });
  ops.add({
      .signature = fmt::format(
          "_to_copy(Tensor self, *, {}, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
          kFactoryOptions),
      .doc = "A copy in another dtype.",
      .meta = to_copy_meta,
      .loop = copy_loop,
      .kind = OpKind::copy,
  });
  Op& copy = ops.add({
      .signature = "copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
      .doc = "Broadcasts and converts `src` into self.",
      .meta = check_copy,
      .loop = copy_elements,
      .kind = OpKind::copy,
  });
  add_functional_form(ops, copy, same_window_result);
  ops.add({
      .signature = "cat(Tensor[] tensors, int dim=0) -> Tensor",
      .doc = "Joins tensors along a dim.",
      .meta = cat_meta,
      .loop = cat_loop,
      .kind = OpKind::move,
      .works_along_dim = true,
  });
}

}  // namespace primref
