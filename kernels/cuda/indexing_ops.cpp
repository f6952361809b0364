// Says each indexing op as an access.
#include <primref/meta/index_plan.h>

#include "access_plans.h"
#include "families.h"
#include "masks.h"

namespace primref::cuda {
namespace {

/// Absent if nothing moves.
using MaybeAccess = std::optional<Access>;

void add_axis(Access& access, const Call& call, const Tensor& index, Sizes strides, const Tensor& self, int64_t dim) {
  const int64_t size = self.size(dim).value();
  access.add_axis(index, strides, call.op.indices.negatives == Negatives::wrapped ? -size : 0, size,
                  self.stride(dim).value());
}

/// `self[indices]`.
MaybeAccess by_lists(const Call& call, const Tensor& self, const Tensors& indices, const Tensor& plain) {
  const IndexPlan plan = IndexPlan::of(self, indices);
  if (same(product(plan.shape), 0)) return std::nullopt;
  Access access(plan.shape, self, plan.strides_of_self(self), plain);
  for (const IndexPlan::Axis& axis : plan.axes)
    add_axis(access, call, axis.index, plan.strides_of_index(axis.index), self, axis.dim);
  return access;
}

/// `index`, walked over `shape` by `index_strides`, replaces the coordinate along `dim`.
MaybeAccess along(const Call& call, Sizes shape, const Tensor& self, int64_t dim, const Tensor& index,
                  Sizes index_strides, const Tensor& plain) {
  if (same(product(shape), 0) || same(self.numel(), 0)) return std::nullopt;
  Shape self_strides;
  for (int64_t d = 0; d < std::ssize(shape); ++d) self_strides.push_back(d == dim ? 0 : self.stride(d));
  Access access(shape, self, self_strides, plain);
  add_axis(access, call, index, index_strides, self, dim);
  return access;
}

/// One index for each slice of `dim`.
MaybeAccess by_slices(const Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& plain) {
  dim = wrap_dim(dim, self);
  const Shape shape = self.rank() == 0 ? Shape{index.numel()} : with_size(self.shape(), dim, index.numel());
  return along(call, shape, self, dim, index, with_size(Shape(shape.size(), 0), dim, index.stride(0)), plain);
}

/// One index for each element. The plain tensor may be larger than the index.
MaybeAccess by_elements(const Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& plain) {
  if (same(index.numel(), 0)) return std::nullopt;
  Shape strides;
  for (int64_t d = 0; d < index.rank(); ++d) strides.push_back(plain.rank() == 0 ? 0 : plain.stride(d));
  return along(call, index.shape(), self, wrap_dim(dim, self), index, index.strides(),
               plain.view(index.shape(), strides, plain.offset()));
}

void read(Call& call, MaybeAccess access) {
  access ? gather(call, std::move(*access)) : backend_of(call.builder).check_ranges(call);
}

void write(Call& call, MaybeAccess access, Combine combine, bool include_self = true) {
  access ? scatter(call, std::move(*access), combine, include_self) : backend_of(call.builder).check_ranges(call);
}

Combine combine_named(std::string_view name) {
  constexpr std::array kByReduction{Combine::sum, Combine::prod, Combine::mean, Combine::amax, Combine::amin};
  return kByReduction[static_cast<size_t>(parse_reduction(name))];
}

Tensor index_kernel(Call& call, Builder& b, const Result& out, const Tensor& self, const Tensors& indices) {
  if (!has_mask(indices)) {
    read(call, by_lists(call, self, indices, out));
    return out;
  }
  const bool masks_everything = indices.size() == 1 && indices[0].rank() == self.rank();
  return masks_everything ? select_masked(b, self, indices[0]) : index_by_positions(b, self, indices);
}

void index_put_kernel(Call& call, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  if (has_mask(indices)) return index_put_by_positions(call.builder, self, indices, values, accumulate);
  write(call, by_lists(call, self, indices, values), accumulate ? Combine::sum : Combine::last);
}

void index_select_kernel(Call& call, const Result& out, const Tensor& self, int64_t dim, const Tensor& index) {
  read(call, by_slices(call, self, dim, index, out));
}

void embedding_kernel(Call& call, const Result& out, const Tensor& weight, const Tensor& indices) {
  read(call, by_lists(call, weight, {indices}, out));
}

void gather_kernel(Call& call, const Result& out, const Tensor& self, int64_t dim, const Tensor& index) {
  read(call, by_elements(call, self, dim, index, out));
}

/// For the ops that begin (self, dim, index, source).
template <auto kAccessOf>
Stage writer(Combine combine) {
  return [combine](Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
    write(call, kAccessOf(call, self, dim, index, source), combine);
  };
}

template <auto kAccessOf>
void reducer(Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
             std::string_view reduce, bool include_self) {
  write(call, kAccessOf(call, self, dim, index, source), combine_named(reduce), include_self);
}

bool is_unscaled(const Call& call) { return call.arg<Scalar>(4).equals(1); }

}  // namespace

void add_indexing_kernels(AddKernel add) {
  const auto add_checking = [&](std::string_view op, Stage run, bool (*accepts)(const Call&) = nullptr) {
    add(op, {.run = std::move(run), .accepts = accepts, .checks_ranges = true});
  };
  add_checking("index.Tensor", index_kernel);
  add_checking("index_select", index_select_kernel);
  add_checking("embedding", embedding_kernel);
  add_checking("gather", gather_kernel);
  add_checking("index_put_", index_put_kernel);
  add_checking("index_copy_", writer<by_slices>(Combine::last));
  add_checking("index_add_", writer<by_slices>(Combine::sum), is_unscaled);
  add_checking("index_reduce_", reducer<by_slices>);
  add_checking("scatter_.src", writer<by_elements>(Combine::last));
  add_checking("scatter_add_", writer<by_elements>(Combine::sum));
  add_checking("scatter_reduce_.two", reducer<by_elements>);
  add("nonzero", {find_nonzero});
}

}  // namespace primref::cuda
