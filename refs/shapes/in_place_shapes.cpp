// Ops that give one handle another layout. In a graph the handle's new state is a new value, so each is just a view.
#include "families.h"

namespace primref {
namespace {

void add_reshaping(Registry& ops, const std::string& signature, std::string doc, Stage rule, bool uses_addresses) {
  add_composite(ops, {.signature = signature,
                      .doc = std::move(doc),
                      .rule = std::move(rule),
                      .uses_addresses = uses_addresses,
                      .reshapes_handle = true});
}

void add_in_place_view(Registry& ops, const Op& view) {
  Signature draft = view.signature;
  draft.base += '_';
  if (draft.overload == "int") draft.overload.clear();
  draft.returns = draft.parameters.front().spelling = "Tensor(a!)";
  add_reshaping(
      ops, describe(draft), fmt::format("Makes this handle, and no alias of it, what `{}` gives.", view.signature.base),
      [&view](Call& call) { return call.builder.call(view, call.args); }, view.uses_addresses);
}

Tensor resize_(Builder& b, const Tensor& self, const Shape& size, std::optional<MemoryFormat> format) {
  if (format == MemoryFormat::preserve_format) fail("preserve_format names no layout to resize to");
  if (!format && same(self.shape(), size)) return self;
  const Shape strides = strides_in(format.value_or(MemoryFormat::contiguous_format), size);
  const Condition fits = product(size) <= self.span();
  if (surely(fits)) return b("as_strided", {self, size, strides});
  Tensor grown = b("empty_strided", {size, strides, self.dtype()});
  if (same(self.numel(), 0)) return grown;
  if (possibly(fits))
    fail(ErrorKind::unsupported, "only run time can tell whether {} has room for the shape {}", self, size);
  const auto memory = [&](const Tensor& tensor) { return b("as_strided", {tensor, Shape{self.span()}, Shape{1}}); };
  copy_(b, memory(grown), memory(self));
  return grown;
}

Tensor resize_as_(Builder& b, const Tensor& self, const Tensor& other, std::optional<MemoryFormat> format) {
  return resize_(b, self, other.shape(), format == MemoryFormat::preserve_format ? suggested_format(other) : format);
}

Tensor set_(const Tensor& self, const Tensor& source) {
  require_same_dtype(self, "source", source);
  return source;
}

}  // namespace

void define_in_place_shapes(Registry& ops) {
  for (const char* name : {"t", "transpose.int", "swapaxes", "swapdims", "squeeze", "squeeze.dim", "squeeze.dims",
                           "unsqueeze", "as_strided", "detach"}) {
    add_in_place_view(ops, ops.at(name));
  }
  constexpr std::string_view kFormat = "*, MemoryFormat? memory_format=None) -> Tensor(a!)";
  add_reshaping(ops, fmt::format("resize_(Tensor(a!) self, SymInt[] size, {}", kFormat),
                "Lays another shape over this handle's memory. Elements beyond that memory are not set.", resize_,
                true);
  add_reshaping(ops, fmt::format("resize_as_(Tensor(a!) self, Tensor the_template, {}", kFormat),
                "`resize_` to another tensor's shape.", resize_as_, true);
  add_reshaping(ops, "set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)",
                "Makes this handle a view of `source`.", set_, false);
}

}  // namespace primref
