// The indexing ops. Each only says how its arguments make a plan.
#include <primref/internal/named_ops.h>
#include <primref/meta/index_plan.h>
#include <primref/meta/scatter_checks.h>
#include <primref/prims/indexing.h>
#include <primref/prims/prims.h>

#include "kernels.h"
#include "transfer.h"

namespace primref::cpu {
namespace {

void read(Call& call, const Plan& plan) {
  gather(plan, [&] { backend_of(call.builder).check_ranges(call); });
}

void write(Call& call, const Plan& plan, Combine combine, bool include_self = true) {
  scatter(plan, combine, include_self, [&] { backend_of(call.builder).check_ranges(call); });
}

void index_kernel(Call& call, const Result& out, const Tensor& self, const Tensors& indices) {
  if (!has_mask(indices)) return read(call, Plan::advanced(self, indices, out));
  const Tensor& mask = indices.front();
  const bool is_flat = indices.size() == 1 && mask.rank() == self.rank() && is_contiguous(mask) && is_contiguous(self);
  call.results.front() = is_flat ? compress(self, mask) : index_by_positions(call.builder, self, indices);
}

void index_put_kernel(Call& call, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  if (has_mask(indices)) return index_put_by_positions(call.builder, self, indices, values, accumulate);
  write(call, Plan::advanced(self, indices, values), combine_of(call.op, call.args));
}

/// An integer mean, or a product of 16-bit floats. Each takes a pass over self, which must not be far larger than the
/// index.
bool finishes_afterwards(const Call& call) {
  constexpr int64_t kMostUntouched = 32;
  const Tensor& self = call.self();
  const Combine combine = combine_of(call.op, call.args);
  return (combine == Combine::mean ? is_integer(self.dtype()) : combine == Combine::prod && is_half(self.dtype())) &&
         can_scatter(self, Combine::sum) && self.numel().value() < kMostUntouched * call.arg<Tensor>(2).numel().value();
}

void reduce_and_finish(Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                       bool include_self) {
  Builder& b = call.builder;
  const Tensor counts = full(b, self.shape(), 0, DType::int64);
  write(call, Plan::elements(counts, dim, index, expand(b, full(b, {}, 1, DType::int64), index.shape())), Combine::sum);
  const bool averages = is_integer(self.dtype());
  const DType wide = averages ? self.dtype() : DType::float32;
  Tensor totals = averages ? clone(b, self) : cast(b, self, wide);
  write(call, Plan::elements(totals, dim, index, cast(b, src, wide)), averages ? Combine::sum : Combine::prod,
        include_self);
  if (averages) {
    const Tensor divisors = maximum(b, add(b, counts, include_self ? 1 : 0), 1);
    totals = b("div.Tensor_mode", {cast(b, totals, DType::int64), divisors, "floor"});
  }
  copy_(b, self, where(b, gt(b, counts, 0), cast(b, totals, self.dtype()), self));
}

void scatter_reduce_kernel(Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                           std::string_view /*reduce*/, bool include_self) {
  if (finishes_afterwards(call)) return reduce_and_finish(call, self, dim, index, src, include_self);
  write(call, Plan::elements(self, dim, index, src), combine_of(call.op, call.args), include_self);
}

bool can_combine(const Call& call) { return can_scatter(call.self(), combine_of(call.op, call.args)); }

using Planner = Plan (*)(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& dense);

/// For an op that takes (self, dim, index).
Kernel reader(Planner planner) {
  const auto run = [=](Call& call, const Result& out, const Tensor& self, int64_t dim, const Tensor& index) {
    read(call, planner(self, dim, index, out));
  };
  return {.run = run, .checks_ranges = true};
}

/// For an op that takes (self, dim, index, source).
template <Combine kCombine>
Kernel writer(Planner planner) {
  const auto run = [=](Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
    write(call, planner(self, dim, index, source), kCombine);
  };
  const auto accepts = [](const Call& call) {
    const std::optional<size_t> alpha = call.op.signature.position_of("alpha");
    return can_scatter(call.args[0].tensor(), kCombine) && (!alpha || call.arg<Scalar>(*alpha).equals(1));
  };
  return {.run = run, .accepts = accepts, .checks_ranges = true};
}

}  // namespace

Combine combine_of(const Op& op, const Args& args) {
  if (&op == &aten().index_put_) return unpack<bool>(args[3]) ? Combine::sum : Combine::replace;
  // In the order of `Reduction`.
  constexpr std::array kCombines{Combine::sum, Combine::prod, Combine::mean, Combine::amax, Combine::amin};
  return kCombines[static_cast<size_t>(parse_reduction(unpack<std::string_view>(args[4])))];
}

void add_indexing(AddKernel add) {
  add("index.Tensor", {.run = index_kernel, .checks_ranges = true});
  add("index_select", reader(Plan::slices));
  add("gather", reader(Plan::elements));
  add("embedding", {.run = [](Call& call, const Result& out, const Tensor& weight,
                              const Tensor& indices) { read(call, Plan::slices(weight, 0, indices, out)); },
                    .checks_ranges = true});

  add("index_put_", {.run = index_put_kernel, .accepts = can_combine, .checks_ranges = true});
  add("index_add_", writer<Combine::sum>(Plan::slices));
  add("index_copy_", writer<Combine::replace>(Plan::slices));
  add("scatter_add_", writer<Combine::sum>(Plan::elements));
  add("scatter_.src", writer<Combine::replace>(Plan::elements));
  add("scatter_reduce_.two",
      {.run = scatter_reduce_kernel,
       .accepts = [](const Call& call) { return can_combine(call) || finishes_afterwards(call); },
       .checks_ranges = true});
}

}  // namespace primref::cpu
