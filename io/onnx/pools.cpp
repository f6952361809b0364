// Pools with a sliding window.
#include <primref/meta/dims.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/pool_call.h>

#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

/// A call with a batch dim. In the place of `ceil_mode`, on which runtimes disagree, it has more padding at the end.
struct Pool {
  explicit Pool(const Step& step) : s(step), shape(s.shape()), input(s.self()) {
    GraphBuilder unused(builtin_ops());
    const auto axes = pool_axes(Call(unused, *s.node.op, s.node.args, s.node.results));
    Ints kernel;
    Ints strides;
    Ints pads(2 * axes.size());
    for (const PoolAxis& axis : axes) {
      const Size overhang =
          (axis.count - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - axis.padding - axis.length;
      const Size after = s.arg<bool>("ceil_mode") ? max(overhang, axis.padding) : axis.padding;
      overhangs = overhangs || !same(after, axis.padding);
      is_expressible = is_expressible && after.is_concrete() && after.value() < axis.kernel;
      pads[kernel.size()] = axis.padding;
      pads[kernel.size() + axes.size()] = after.is_concrete() ? after.value() : 0;
      kernel.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
    }
    attributes = {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}};
    if (shape.size() == axes.size() + 2) return;
    shape = with_new_dim(shape, 0, 1);
    input = input.of(s.f.reshape(input, with_new_dim(input.shape, 0, 1)));
  }

  Expr apply(std::string_view type, const Ssa& x) const { return s.f.op(type, {x}, x.dtype, shape, attributes); }

  const Step& s;
  Shape shape;
  Expr input;
  Attributes attributes;
  Ints dilations;
  bool overhangs = false;
  bool is_expressible = true;
};

/// MaxPool may drop a NaN, and may give a finite number for a window of minus infinity. A second pool finds both.
Ssa with_extremes_restored(const Pool& pool, const Expr& largest) {
  const Expr x = pool.input.to(accumulator(largest.dtype));
  const Expr kind = pool.apply("MaxPool", (x > -HUGE_VAL).to(x.dtype) + x.is_nan().to(x.dtype) * 2);
  return kind.is(2).pick(NAN, (kind < 1).pick(-HUGE_VAL, largest));
}

Ssas max_pool(const Step& s) {
  Pool pool(s);
  const bool is_dilated = llvm::any_of(pool.dilations, [](int64_t dilation) { return dilation > 1; });
  // A dilated window may step over all of a short input, and ONNX leaves its result open.
  if (!pool.is_expressible || is_dilated) return declined();
  const Expr largest = pool.apply("MaxPool", pool.input);
  const auto repair = [&] { return Ssas{with_extremes_restored(pool, largest)}; };
  return {s.f.reshape(s.f.repaired_unless_finite({largest}, {pool.input}, repair).front(), s.shape())};
}

Ssas average_pool(const Step& s) {
  Pool pool(s);
  const bool counts_padding = s.arg<bool>("count_include_pad");
  // PyTorch never counts what `ceil_mode` adds.
  if (!pool.is_expressible || (pool.overhangs && counts_padding) || !s.given("divisor_override").is_none())
    return declined();
  pool.attributes.push_back({"count_include_pad", int64_t{counts_padding}});
  return {s.f.reshape(pool.apply("AveragePool", pool.input), s.shape())};
}

}  // namespace

void add_pools(Table& table) {
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"}) add_layer(table, op, "MaxPool", max_pool);
  // Core ATen has only the pools that also give positions. Those come from the rule, and are removed if nothing reads
  // them.
  for (const char* op : {"max_pool2d_with_indices", "max_pool3d_with_indices"}) {
    add_layer(table, op, "MaxPool", [](const Step& s) {
      const Ssa largest = max_pool(s).front();
      return largest ? Ssas{largest, s.f.by_rule(s.node).back()} : declined();
    });
  }
  for (const char* op : {"avg_pool2d", "avg_pool3d"}) add_layer(table, op, "AveragePool", average_pool);
}

}  // namespace primref::onnx
