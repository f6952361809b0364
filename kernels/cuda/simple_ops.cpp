// Copies, factories, random draws and asserts.
#include <primref/core/element.h>
#include <primref/prims/random.h>

#include "access_plans.h"
#include "families.h"
#include "operands.h"

namespace primref::cuda {
namespace {

void copy_into(Call& call, Builder& b, const Tensor& target, const Tensor& source) {
  if (same(target.numel(), 0)) return;
  Access access(target.shape(), target, target.strides(), source);
  if (target.dtype() == source.dtype()) return scatter(call, std::move(access), Combine::last);
  // Only a scatter sees to it that the last of several writes to an element wins.
  if (access.indexed_overlaps()) return copy_into(call, b, target, cast(b, source, target.dtype()));
  with_converting_type(source.dtype(), target.dtype(), [&]<class Work>(Work) {
    const Walk walk(target, Value(source), kConvertedWidth<Work>);
    machine_of(b).run(Convert{walk.groups(), walk.grouping(), walk.over(target), walk.over(source)});
  });
}

void copy_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) { copy_into(call, b, out, self); }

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

void full_kernel(Builder& b, const Result& out, const Value& /*size*/, const Scalar& value) {
  fill(machine_of(b), out, value);
}

/// Each part of a complex number is an element.
Fresh real_elements(const Tensor& out) {
  const DType dtype = real_dtype(out.dtype());
  return {out.data(), dtype, static_cast<uint64_t>(size_of(dtype)),
          static_cast<uint64_t>(out.numel().value() * (is_complex(out.dtype()) ? 2 : 1))};
}

void arange_kernel(Builder& b, const Result& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step) {
  const auto in = [&]<class Wide>(Wide) {
    machine_of(b).run(Ramp<Wide>{real_elements(out), start.as<Wide>(), step.as<Wide>()});
  };
  is_exact(out.dtype()) ? in(int64_t{}) : in(double{});
}

/// The thread's stream gives the key, and an element's number is its counter.
void draw(Builder& b, const Tensor& out, double deviation) {
  const Fresh result = real_elements(out);
  const uint64_t key = RandomStream::draw();
  if (result.dtype == DType::float64) return machine_of(b).run(Draw<double>{result, key, deviation, 53});
  const int digits = result.dtype == DType::float32 ? 24 : result.dtype == DType::float16 ? 11 : 8;
  machine_of(b).run(Draw<float>{result, key, static_cast<float>(deviation), digits});
}

void rand_kernel(Builder& b, const Result& out) { draw(b, out, 0); }
void randn_kernel(Builder& b, const Result& out) { draw(b, out, is_complex(out.dtype()) ? std::sqrt(0.5) : 1); }

/// For the prims that hand one element to the host.
void read_back(Call& call, const Tensor& self) {
  const Tensor element = Tensor::on_host(self.dtype(), self.shape());
  machine_of(call.builder).download(element.data(), self.data(), size_of(self.dtype()));
  call.args.front() = element;
  call.op.loop(call);
}

}  // namespace

void fill(Machine& machine, const Tensor& fresh, const Scalar& value) {
  Fill plan{.target = fresh.data(), .bytes = static_cast<uint64_t>(fresh.bytes_needed())};
  for (int64_t at = 0; at < kWidestWord; at += size_of(fresh.dtype()))
    store_scalar(reinterpret_cast<std::byte*>(&plan.pattern) + at, fresh.dtype(), value);
  machine.run(plan);
}

void add_simple_kernels(AddKernel add) {
  add("clone", {copy_kernel});
  add("_to_copy", {copy_kernel});
  add("copy_", {copy_into});
  add("cat", {cat_kernel});
  add("full", {full_kernel});
  add("arange.start_step", {arange_kernel});
  add("rand", {rand_kernel});
  add("randn", {randn_kernel});
  add("_assert_async.msg", {read_back});
  add("_local_scalar_dense", {read_back});
}

}  // namespace primref::cuda
