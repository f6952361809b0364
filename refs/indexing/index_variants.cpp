// Other names under which exported graphs call the two indexing prims. primref checks their indices all the same.
#include "families.h"

namespace primref {
namespace {

Tensor unsafe_index(Builder& b, Checker& m, const Tensor& self, const Tensors& indices) {
  for (const Tensor& entry : indices) {
    if (entry) m.require_index_dtype(entry);
  }
  return index(b, self, indices);
}

void index_put_impl(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  index_put_(b, self, indices, values, static_cast<Accumulate>(accumulate));
}

}  // namespace

void define_index_variants(Registry& ops) {
  add_composite(ops, {
                         .signature = "_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
                         .doc = "`index` without masks.",
                         .indices = {"indices", {DType::int32, DType::int64}, Negatives::wrapped},
                         .rule = unsafe_index,
                         .kind = OpKind::move,
                     });
  add_composite(
      ops, {
               .signature =
                   "_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
               .doc = "`index_put`.",
               .indices = kAdvancedIndices,
               .rule = [](Call& call) { return call.builder("index_put", call.args); },
           });
  Op& in_place = ops.add({
      .signature = "_index_put_impl_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False, "
                   "bool unsafe=False) -> Tensor(a!)",
      .doc = "`index_put_`.",
      .indices = kAdvancedIndices,
      .meta = check_index_put,
      .rule = index_put_impl,
  });
  add_functional_form(ops, in_place, preserving_result);
}

}  // namespace primref
