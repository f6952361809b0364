// The `_copy` twin of each view, which functionalized programs use.
#include "families.h"

namespace primref {
namespace {

void add_view_copy(Registry& ops, const Op& view) {
  Signature draft = view.signature;
  draft.base += "_copy";
  draft.parameters.front().spelling = "Tensor";
  draft.returns = draft.returns_list() ? "Tensor[]" : "Tensor";
  add_composite(ops, describe(draft), fmt::format("A contiguous copy of what `{}` gives.", view.signature.base),
                [&view](Call& call, Builder& b) {
                  Results results = b.call(view, call.args);
                  for (Value& result : results) result = clone(b, result.tensor(), MemoryFormat::contiguous_format);
                  return results;
                });
}

}  // namespace

void define_view_copies(Registry& ops) {
  for (const char* name : {"alias", "as_strided", "detach", "diagonal", "expand", "narrow", "permute", "select.int",
                           "slice.Tensor", "split.Tensor", "split_with_sizes", "squeeze", "squeeze.dim", "squeeze.dims",
                           "t", "transpose.int", "unbind.int", "unfold", "unsqueeze"}) {
    add_view_copy(ops, ops.at(name));
  }
  add_composite(ops, "view_copy(Tensor self, SymInt[] size) -> Tensor", "A contiguous copy under another shape.",
                [](Builder& b, const Tensor& self, const Shape& size) {
                  return b("view", {clone(b, self, MemoryFormat::contiguous_format), size});
                });
}

}  // namespace primref
