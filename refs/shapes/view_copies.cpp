// The `_copy` twin of each view, which functionalized programs use.
#include "families.h"

namespace primref {
namespace {

void add_view_copy(Registry& ops, const Op& view, OpKind kind = OpKind::move) {
  Signature draft = view.signature;
  draft.base += "_copy";
  draft.parameters.front().spelling = "Tensor";
  draft.returns = draft.returns_list() ? "Tensor[]" : "Tensor";
  const auto rule = [&view](Call& call, Builder& b) {
    Results results = b.call(view, call.args);
    for (Value& result : results) result = clone(b, result.tensor(), MemoryFormat::contiguous_format);
    return results;
  };
  add_composite(ops, {
                         .signature = describe(draft),
                         .doc = fmt::format("A contiguous copy of what `{}` gives.", view.signature.base),
                         .rule = rule,
                         .kind = kind,
                         .range = view.range,
                         .copies_view = &view,
                         .uses_addresses = view.uses_addresses,
                         .works_along_dim = view.works_along_dim,
                         .reinterprets = view.reinterprets,
                     });
}

Tensor view_copy(Builder& b, const Tensor& self, const Shape& size) {
  return b("view", {clone(b, self, MemoryFormat::contiguous_format), size});
}

}  // namespace

void define_view_copies(Registry& ops) {
  for (const char* name : {"alias", "as_strided", "detach", "diagonal", "expand", "narrow", "permute", "select.int",
                           "slice.Tensor", "split.Tensor", "split_with_sizes", "squeeze", "squeeze.dim", "squeeze.dims",
                           "t", "transpose.int", "unbind.int", "unfold", "unsqueeze"}) {
    add_view_copy(ops, ops.at(name));
  }
  for (const char* name : {"view.dtype", "view_as_real", "view_as_complex"})
    add_view_copy(ops, ops.at(name), OpKind::other);
  add_composite(ops, {
                         .signature = "view_copy(Tensor self, SymInt[] size) -> Tensor",
                         .doc = "A contiguous copy under another shape.",
                         .rule = view_copy,
                         .kind = OpKind::move,
                         .copies_view = &ops.at("view"),
                     });
}

}  // namespace primref
