// Pooling by a window that slides.
#include <primref/prims/convolution.h>
#include <primref/refs/pool_call.h>

#include "families.h"
#include "positions.h"
#include "windows.h"

namespace primref {
namespace {

Size reach(const PoolAxis& axis) { return Size(axis.kernel - 1) * axis.dilation + 1; }
/// One past the last position that a window covers.
Size end_of_windows(const PoolAxis& axis) { return (axis.count - 1) * axis.stride + reach(axis) - axis.padding; }

Size window_count(const PoolAxis& axis, bool ceil_mode) {
  const Size slack = axis.length + Size(axis.padding) * 2 - reach(axis);
  if (!ceil_mode) return floor_div(slack, axis.stride) + 1;
  // The last window may hang over the end, but has to start within the input.
  return min(floor_div(slack + axis.stride - 1, axis.stride), floor_div(axis.length + axis.padding - 1, axis.stride)) +
         1;
}

Tensor plan(Call& call, Checker& m, const Tensor& self) {
  Shape sizes;
  for (const PoolAxis& axis : pool_axes(call)) {
    m.require(axis.count > 0, "no window that reaches over {} elements fits in dim {} of {}", reach(axis), axis.dim,
              self);
    sizes.push_back(axis.count);
  }
  check_pool_input(m, self, std::ssize(sizes));
  return pooled_result(self, sizes);
}

/// Where each tap falls, which may be outside the input.
Tensor tap_positions(Builder& b, const PoolAxis& axis) {
  const DType dtype = position_dtype(b, axis.length + reach(axis) + axis.stride + axis.padding);
  const Tensor starts =
      b("arange.start_step", {-axis.padding, axis.count * axis.stride - axis.padding, axis.stride, dtype});
  return add(b, unsqueeze(b, b("arange.start_step", {0, reach(axis), axis.dilation, dtype}), 1), starts);
}

Windows windows_of(Builder& b, const PoolAxis& axis, Tensor positions) {
  const bool overhangs = possibly(end_of_windows(axis) > axis.length);
  if (overhangs) positions = minimum(b, positions, axis.length);
  if (axis.padding > 0) positions = where(b, lt(b, positions, 0), axis.length, positions);
  return {axis.dim, positions, overhangs || axis.padding > 0};
}

Tensors max_pool_meta(Call& call, Checker& m, const Tensor& self) {
  require_arithmetic(self.dtype(), Category::integer, Category::floating);
  const Tensor values = plan(call, m, self);
  return {values, Tensor::fresh(DType::int64, values.shape(), values.strides())};
}

Tensors max_pool(Call& call, Builder& b, const Tensor& self) {
  llvm::SmallVector<Windows, 3> windows;
  for (const PoolAxis& axis : pool_axes(call)) windows.push_back(windows_of(b, axis, tap_positions(b, axis)));
  return window_maxima(b, self, windows);
}

Tensor avg_pool_meta(Call& call, Checker& m, const Tensor& self) {
  if (self.dtype() != DType::int64) require_arithmetic(self.dtype(), Category::floating, Category::floating);
  if (unpack<std::optional<int64_t>>(call.args.back()) == 0) fail("divisor_override must not be 0");
  Tensor result = plan(call, m, self);
  const auto axes = pool_axes(call);
  if (axes.size() == 2) return result;
  if (is_half(self.dtype())) fail("over 3 dims it takes float32, float64 or int64, not {}", self);
  for (const PoolAxis& axis : axes) {
    m.require(axis.length >= axis.kernel, "dim {} of {} is shorter than the kernel", axis.dim, self);
  }
  return contiguous_result(result);
}

/// The call of which a call of `avg_pool2d_backward` or its like gives the gradient.
Call forward_pool(const Call& call) {
  const Op& op = call.builder.ops().at(llvm::StringRef(call.op.signature.base).rsplit('_').first);
  return {call.builder, op, {call.args.begin() + 1, call.args.end()}};
}

Tensor avg_pool_backward_meta(Call& call, Checker& m, const Tensor& grad, const Tensor& self) {
  const Tensor output = forward_pool(call).results.front().tensor();
  m.require(equal_sizes(grad.shape(), output.shape()), "grad_output {} must have the shape of {}", grad, output);
  require_same_dtype(self, "grad_output", grad);
  const size_t axes = call.op.signature.parameters[2].repeats;
  return axes == 2 ? pooled_result(self, Sizes(self.shape()).take_back(axes)) : contiguous_result(self);
}

/// The windows of an average pool's call, and what it divides their sums by.
struct Averaging {
  explicit Averaging(const Call& call) {
    Builder& b = call.builder;
    const auto self = call.arg<Tensor>(0);
    const bool counts_padding = call.arg<bool>(5);
    const auto given_divisor = call.arg<std::optional<int64_t>>(6);
    // The number of taps, as a constant times a tensor for the dims along which it varies.
    Size whole = 1;
    Tensor varying;
    for (const PoolAxis& axis : pool_axes(call)) {
      const Tensor positions = tap_positions(b, axis);
      const Windows& windows = axes.emplace_back(windows_of(b, axis, positions));
      const Size end = axis.length + axis.padding;
      if (given_divisor || (counts_padding ? surely(end_of_windows(axis) <= end) : !windows.has_gaps)) {
        whole *= axis.kernel;
        continue;
      }
      const Tensor counts = counts_padding ? lt(b, positions, end) : lt(b, windows.positions, axis.length);
      const Tensor count = along_dim(b, sum(b, cast(b, counts, accumulator(self.dtype())), {0}), axis.dim, self.rank());
      varying = varying ? mul(b, varying, count) : count;
    }
    divisor = given_divisor ? Value(*given_divisor) : varying ? Value(mul(b, varying, whole)) : Value(whole);
  }

  Tensor divided(Builder& b, const Tensor& x) const {
    return is_integer(x.dtype()) ? b("div.Tensor_mode", {x, divisor, "trunc"}) : div(b, x, divisor);
  }

  llvm::SmallVector<Windows, 3> axes;
  Value divisor;
};

Tensor avg_pool(Call& call, Builder& b, const Tensor& self) {
  const Averaging averaging(call);
  Tensor total = cast(b, self, accumulator(self.dtype()));
  for (const Windows& windows : averaging.axes) total = window_sums(b, total, windows);
  return cast(b, averaging.divided(b, total), self.dtype());
}

Tensor avg_pool_backward(Call& call, Builder& b, const Tensor& grad, const Tensor& self) {
  const Averaging averaging(forward_pool(call));
  Tensor shares = averaging.divided(b, cast(b, grad, accumulator(self.dtype())));
  for (const Windows& windows : averaging.axes)
    shares = spread_over_windows(b, shares, windows, self.size(windows.dim));
  return cast(b, shares, self.dtype());
}

/// Passes a one-dim pool's call on, with a row's worth before the entry of each list.
Results as_two_dims(Call& call, std::string_view op) {
  Args args = call.args;
  for (size_t i = 1; i < args.size(); ++i) {
    const std::string& name = call.op.signature.parameters[i].name;
    if (args[i].get_if<Value::List>() == nullptr || (name == "stride" && call.arg<Ints>(i).empty())) continue;
    args[i] = Ints{name == "padding" ? 0 : 1, for_each_axis(name, call.arg<Ints>(i), 1).front()};
  }
  return pool_as_one_row(call.builder, op, std::move(args));
}

Tensor max_pool1d_meta(Call& call, Checker& m, const Tensor& self) {
  require_arithmetic(self.dtype(), Category::floating, Category::floating);
  return plan(call, m, self);
}

void add_pools(Registry& ops, int64_t axes) {
  const auto signature = [&](std::string_view name, std::string_view rest) {
    return fmt::format("{1}(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] padding=0, {2}", axes,
                       fmt::format(fmt::runtime(name), axes), fmt::format(fmt::runtime(rest), axes));
  };
  Op values{.signature = signature("max_pool{}d", "int[{}] dilation=1, bool ceil_mode=False) -> Tensor"),
            .doc = "The largest element in each window; NaN wins."};
  Op both{.signature =
              signature("max_pool{}d_with_indices", "int[{}] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)"),
          .doc = "The largest element in each window, and its row-major position within the channel.",
          .gives_positions = true};
  Op mean{.signature = signature(
              "avg_pool{}d",
              axes == 1 ? "bool ceil_mode=False, bool count_include_pad=True) -> Tensor"
                        : "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor"),
          .doc = "The mean of each window."};
  values.rule = [name = both.name()](Call& call) { return call.builder(name, call.args); };
  if (axes == 1) {
    values.meta = max_pool1d_meta;
    both.rule = [](Call& call) { return as_two_dims(call, "max_pool2d_with_indices"); };
    mean.rule = [](Call& call) { return as_two_dims(call, "avg_pool2d"); };
  } else {
    both.meta = max_pool_meta;
    both.rule = max_pool;
    mean.meta = avg_pool_meta;
    mean.rule = avg_pool;
  }
  for (const Op& op : {values, both, mean}) op.meta ? ops.add(op) : add_composite(ops, op);
  if (axes > 1)
    add_planned(ops, mean.signature.base + "_backward", "The gradient of an average pool.", avg_pool_backward_meta,
                avg_pool_backward)
        .error.magnitude = sum_of_magnitudes;
}

}  // namespace

llvm::SmallVector<PoolAxis, 3> pool_axes(const Call& call) {
  const Signature& signature = call.op.signature;
  const auto self = call.arg<Tensor>(0);
  const int64_t count = signature.parameters[1].repeats;
  if (self.rank() < count) fail("{} must have {} or {} dims", self, count + 1, count + 2);
  const auto list = [&](std::string_view name, int64_t least) {
    const auto position = signature.position_of(name);
    Ints values = for_each_axis(name, position ? call.arg<Ints>(*position) : Ints{1}, count);
    if (std::ranges::min(values) < least) fail("{} is [{}], but must be at least {}", name, joined(values), least);
    return values;
  };
  const Ints kernel = list("kernel_size", 1);
  const Ints stride = call.arg<Ints>(2).empty() ? kernel : list("stride", 1);
  const Ints padding = list("padding", 0);
  const Ints dilation = list("dilation", 1);
  llvm::SmallVector<PoolAxis, 3> axes;
  for (int64_t i = 0; i < count; ++i) {
    if (padding[i] > kernel[i] / 2)
      fail("padding [{}] must be at most half of kernel_size [{}]", joined(padding), joined(kernel));
    const int64_t dim = self.rank() - count + i;
    axes.push_back({dim, kernel[i], stride[i], padding[i], dilation[i], self.size(dim)});
    axes.back().count = window_count(axes.back(), call.arg<bool>(*signature.position_of("ceil_mode")));
  }
  return axes;
}

void define_pooling(Registry& ops) {
  for (const int64_t axes : {1, 2, 3}) add_pools(ops, axes);
}

}  // namespace primref
