// Convolutions and pools.
#include <primref/meta/dims.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/pool_call.h>
#include <primref/refs/refs.h>

#include "emit/arithmetic.h"
#include "numerics.h"
#include "table.h"

namespace primref::hlo {
namespace {

using Margins = std::vector<std::pair<int64_t, int64_t>>;

std::string padding_attribute(const Margins& margins) {
  const auto pair = [](const auto& margin) { return fmt::format("[{}, {}]", margin.first, margin.second); };
  return fmt::format("padding = dense<[{}]> : tensor<{}x2xi64>", joined(margins, ", ", pair), margins.size());
}

/// The weight of the plain convolution that a transposed one is: outputs and inputs swapped, and the taps reversed.
Ssa mirrored(Function& f, const Ssa& weight, int64_t groups) {
  const Size inputs = floor_div(weight.shape[0], groups);
  Ints order = iota(weight.rank() + 1);
  std::swap(order[1], order[2]);
  const Ssa swapped =
      f.rearrange(f.reshape(weight, with_new_dim(with_size(weight.shape, 0, inputs), 0, groups)), order);
  const Ssa plain = f.reshape(swapped, with_size(with_size(weight.shape, 0, weight.shape[1] * groups), 1, inputs));
  Ints taps = iota(weight.rank());
  taps.erase(taps.begin(), taps.begin() + 2);
  return f.op("reverse", plain, plain.dtype, plain.shape, "dimensions = " + array_of(taps));
}

Ssa convolution(const Step& s) {
  Function& f = s.f;
  const auto stride = s.arg<Ints>("stride");
  const auto dilation = s.arg<Ints>("dilation");
  const bool is_transposed = s.arg<bool>("transposed");
  const int64_t axes = std::ssize(stride);
  const auto groups = s.arg<int64_t>("groups");
  // The explicit form widens half precision where it needs the sums unrounded. Here the result's type can say that.
  Ssa x = f.before_widening(s.self());
  Ssa weight = f.before_widening(s.operand("weight"));
  if (x.dtype != weight.dtype) std::tie(x, weight) = std::pair(s.self(), s.operand("weight"));
  Margins margins;
  for (int64_t axis = 0; axis < axes; ++axis) {
    int64_t before = s.arg<Ints>("padding")[axis];
    if (is_transposed) before = (weight.shape[axis + 2].value() - 1) * dilation[axis] - before;
    // IREE cannot pad a tensor with dynamic sizes.
    if (f.module.is_for_iree && !is_transposed && before > 0 && !is_concrete(x.shape)) {
      const Ssa zeros = f.filled(0, x.dtype, with_size(x.shape, axis + 2, std::exchange(before, 0)));
      x = f.concatenate({zeros, x, zeros}, axis + 2);
    }
    margins.emplace_back(before, before + s.arg<Ints>("output_padding")[axis]);
  }
  const Ints ones(axes, 1);
  // IREE adds in the dtype of the result. XLA adds in float32, and is slower on a GPU if the result is wider.
  const DType dtype = f.module.is_for_iree ? accumulator(s.dtype()) : s.dtype();
  const Ssa sums = f.op(
      "convolution", {x, is_transposed ? mirrored(f, weight, groups) : weight}, dtype, s.shape(),
      fmt::format("dimension_numbers = #stablehlo.conv<[b, f, {0}]x[o, i, {0}]->[b, f, {0}]>, window_strides = {1}, "
                  "{2}, lhs_dilation = {3}, rhs_dilation = {4}, feature_group_count = {5} : i64, "
                  "batch_group_count = 1 : i64, {6}",
                  joined(iota(axes)), array_of(is_transposed ? ones : stride), padding_attribute(margins),
                  array_of(is_transposed ? stride : ones), array_of(dilation), groups, precision_config(f, x.dtype)));
  return f.convert(sums, s.dtype());
}

llvm::SmallVector<PoolAxis, 3> axes_of(const Step& s) {
  GraphBuilder unused(builtin_ops());
  return pool_axes(Call(unused, *s.node.op, s.node.args, s.node.results));
}

Ssa pooled(const Step& s, Combine how) {
  const int64_t rank = s.self().rank();
  Ints window(rank, 1);
  Ints strides(rank, 1);
  Ints dilations(rank, 1);
  Margins margins(rank);
  for (const PoolAxis& axis : axes_of(s)) {
    std::tie(window[axis.dim], strides[axis.dim], dilations[axis.dim]) =
        std::tie(axis.kernel, axis.stride, axis.dilation);
    const Size end = (axis.count - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - axis.padding;
    margins[axis.dim] = {axis.padding, max(end - axis.length, 0).value()};
  }
  return s.f.op("reduce_window", {s.self(), s.f.constant(identity_of(how, s.dtype()), s.dtype())}, s.dtype(), s.shape(),
                fmt::format("window_dimensions = {}, window_strides = {}, window_dilations = {}, {}", array_of(window),
                            array_of(strides), array_of(dilations), padding_attribute(margins)),
                s.f.combiner(how, s.dtype()));
}

/// How many taps of each window count, along one dim.
Expr taps_along(Function& f, const PoolAxis& axis, bool counts_padding) {
  const int64_t margin = counts_padding ? axis.padding : 0;
  const Expr start = Expr(f, f.iota(DType::int64, axis.count, 0)) * axis.stride - axis.padding;
  return (start + axis.kernel)(Basic::minimum, Scalar(axis.length + margin)) - start(Basic::maximum, -margin);
}

Ssa average_pool(const Step& s) {
  Function& f = s.f;
  const Expr sums(f, pooled(s, Combine::add));
  const auto given = s.arg<std::optional<int64_t>>("divisor_override");
  Expr divisor = sums.of(given.value_or(1));
  for (const PoolAxis& axis : axes_of(s)) {
    if (!given)
      divisor = divisor *
                f.broadcast(taps_along(f, axis, s.arg<bool>("count_include_pad")).to(s.dtype()), s.shape(), {axis.dim});
  }
  return quotient(sums, divisor, f.sensitivity().is_decisive(s.result()));
}

}  // namespace

void add_windows(Table& table) {
  // IREE's convolution can have only its batch dynamic.
  table.add_own("convolution", convolution, {.first_static_dim = 1});
  // A pool in half precision is widened first. IREE has no `reduce_window` for dynamic sizes.
  const OpLimit limit{.dtypes = {DType::float32, DType::float64}, .first_static_dim = 0};
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"})
    table.add_own(
        op, [](const Step& s) { return pooled(s, Combine::maximum); }, limit);
  for (const char* op : {"avg_pool2d", "avg_pool3d"}) table.add_own(op, average_pool, limit);
}

}  // namespace primref::hlo
