// The indexing ops. Each only says how its arguments make a plan.
#include <primref/meta/index_plan.h>
#include <primref/meta/scatter_checks.h>
#include <primref/prims/indexing.h>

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

Combine put_combine(const Call& call) { return call.arg<bool>(3) ? Combine::sum : Combine::replace; }

void index_put_kernel(Call& call, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  if (has_mask(indices)) return index_put_by_positions(call.builder, self, indices, values, accumulate);
  write(call, Plan::advanced(self, indices, values), put_combine(call));
}

Combine named_combine(const Call& call) {
  // In the order of `Reduction`.
  constexpr std::array kCombines{Combine::sum, Combine::prod, Combine::mean, Combine::amax, Combine::amin};
  return kCombines[static_cast<size_t>(parse_reduction(call.arg<std::string_view>(4)))];
}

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

void add_indexing(AddKernel add) {
  add("index.Tensor", {.run = index_kernel, .checks_ranges = true});
  add("index_select", reader(Plan::slices));
  add("gather", reader(Plan::elements));
  add("embedding", {.run = [](Call& call, const Result& out, const Tensor& weight,
                              const Tensor& indices) { read(call, Plan::slices(weight, 0, indices, out)); },
                    .checks_ranges = true});

  add("index_put_", {.run = index_put_kernel,
                     .accepts = [](const Call& call) { return can_scatter(call.args[0].tensor(), put_combine(call)); },
                     .checks_ranges = true});
  add("index_add_", writer<Combine::sum>(Plan::slices));
  add("index_copy_", writer<Combine::replace>(Plan::slices));
  add("scatter_add_", writer<Combine::sum>(Plan::elements));
  add("scatter_.src", writer<Combine::replace>(Plan::elements));
  add("scatter_reduce_.two",
      {.run =
           [](Call& call, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
             write(call, Plan::elements(self, dim, index, src), named_combine(call), call.arg<bool>(5));
           },
       .accepts = [](const Call& call) { return can_scatter(call.args[0].tensor(), named_combine(call)); },
       .checks_ranges = true});
}

}  // namespace primref::cpu
