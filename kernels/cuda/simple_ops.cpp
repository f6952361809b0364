// The copies, factories, reductions and asserts that the indexing rules need.
#include "access_plans.h"
#include "families.h"
#include "operands.h"

namespace primref::cuda {
namespace {

void copy_into(Call& call, const Tensor& target, const Tensor& source) {
  if (same(target.numel(), 0)) return;
  if (target.dtype() == source.dtype())
    return scatter(call, Access(target.shape(), target, target.strides(), source), Combine::last);
  const Walk walk(target);
  machine_of(call.builder)
      .run(Pointwise{Operation::convert, category(source.dtype()), walk.count(), walk.over(target), walk.over(source)});
}

void copy_kernel(Call& call, const Result& out, const Tensor& self) { copy_into(call, out, self); }

bool moves_or_converts(const Call& call) {
  const Tensor& source = call.args[call.op.mutates() ? 1 : 0].tensor();
  return source.dtype() == call.results.front().tensor().dtype() || has_convertible_dtypes(call);
}

void cat_kernel(Builder& b, const Result& out, const Tensors& parts, int64_t dim) {
  if (same(out.numel(), 0)) return;
  dim = wrap_dim(dim, out);
  Size start = 0;
  for (const Tensor& part : parts) {
    if (same(part.numel(), 0)) continue;
    copy_(b, out.view(part.shape(), out.strides(), start * out.stride(dim)), part);
    start += part.size(dim);
  }
}

void fill(Machine& machine, const Tensor& fresh, const Scalar& value) {
  Fill plan{.target = fresh.data(), .bytes = static_cast<uint64_t>(fresh.bytes_needed())};
  for (int64_t at = 0; at < kWidestWord; at += size_of(fresh.dtype()))
    store_scalar(reinterpret_cast<std::byte*>(&plan.pattern) + at, fresh.dtype(), value);
  machine.run(plan);
}

void full_kernel(Builder& b, const Result& out, const Value& /*size*/, const Scalar& value) {
  fill(machine_of(b), out, value);
}

void arange_kernel(Builder& b, const Result& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step) {
  if (same(out.numel(), 0)) return;
  const DType wide = is_exact(out.dtype()) ? DType::int64 : DType::float64;
  const Walk walk(out);
  machine_of(b).run(Pointwise{Operation::ramp, category(wide), walk.count(), walk.over(out), constant(start, wide),
                              constant(step, wide)});
}

void all_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  fill(machine_of(b), out, true);
  if (same(self.numel(), 0)) return;
  const Shape kept = reduced_shape(self, all_dims(call), true);
  const Walk walk(self);
  machine_of(b).run(
      ClearAtZeros{walk.count(), walk.over(self), walk.over(out.view(kept, contiguous_strides(kept), 0))});
}

void cumsum_kernel(Builder& b, const Result& out, const Tensor& self) {
  if (same(out.numel(), 0)) return;
  const Tensor sums = out.dtype() == DType::int64 ? Tensor(out) : empty(b, out.shape(), DType::int64);
  copy_(b, sums, self);
  machine_of(b).running_sum(sums.data_as<int64_t>(), sums.numel().value());
  if (out.dtype() != DType::int64) copy_(b, out, sums);
}

bool sums_one_line_of_integers(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  return is_exact(self.dtype()) && is_integer(call.results.front().tensor().dtype()) &&
         same(self.numel(), self.size(wrap_dim(call.arg<int64_t>(1), self)));
}

/// For the prims that hand one element to the host.
void read_back(Call& call, const Tensor& self) {
  const Tensor element = Tensor::on_host(self.dtype(), self.shape());
  machine_of(call.builder).download(element.data(), self.data(), size_of(self.dtype()));
  call.args.front() = element;
  call.op.loop(call);
}

}  // namespace

void add_simple_kernels(AddKernel add) {
  add("clone", {copy_kernel});
  add("_to_copy", {copy_kernel, moves_or_converts});
  add("copy_", {copy_into, moves_or_converts});
  add("cat", {cat_kernel});
  add("full", {full_kernel});
  add("arange.start_step", {arange_kernel});
  add("all", {all_kernel, has_convertible_dtypes});
  add("all.dims", {all_kernel, has_convertible_dtypes});
  add("cumsum", {cumsum_kernel, sums_one_line_of_integers});
  add("_assert_async.msg", {read_back});
  add("_local_scalar_dense", {read_back});
}

}  // namespace primref::cuda
