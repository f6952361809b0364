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

/// Where the mask is false, an index may be anywhere.
Tensors clamped(Builder& b, const Tensor& self, Tensors indices) {
  for (int64_t dim = 0; dim < std::min(std::ssize(indices), self.rank()); ++dim) {
    if (!indices[dim]) continue;
    if (indices[dim].dtype() != DType::int32 && indices[dim].dtype() != DType::int64)
      fail("{} must be int32 or int64", indices[dim]);
    indices[dim] = b("clamp", {indices[dim], -self.size(dim), self.size(dim) - 1});
  }
  return indices;
}

Tensor masked_index(Builder& b, const Tensor& self, const Tensor& mask, const Tensors& indices, const Scalar& fill) {
  const bool is_empty = same(self.numel(), 0);
  Shape shape = self.shape();
  for (int64_t dim = 0; dim < std::min(std::ssize(indices), self.rank()); ++dim)
    shape[dim] = indices[dim] ? max(shape[dim], 1) : shape[dim];
  const Tensor source = is_empty ? full(b, shape, fill, self.dtype()) : self;
  return b("masked_fill.Scalar",
           {b("_unsafe_index.Tensor", {source, clamped(b, source, indices)}), logical_not(b, mask), fill});
}

Tensor masked_accumulate(Builder& b, const Tensor& self, const Tensor& mask, const Tensors& indices,
                         const Tensor& values) {
  if (same(self.numel(), 0)) return clone(b, self);
  const Tensor terms = b("masked_fill.Scalar", {values, logical_not(b, mask), 0});
  return b("index_put", {self, clamped(b, self, indices), terms, true});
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
  add_declared(ops, "_unsafe_masked_index", "`index` where a mask is true, and `fill` elsewhere.", masked_index);
  add_declared(ops, "_unsafe_masked_index_put_accumulate", "`index_put` that adds the values where a mask is true.",
               masked_accumulate);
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
