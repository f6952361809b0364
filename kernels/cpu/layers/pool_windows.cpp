#include "pool_windows.h"

#include <primref/refs/pool_call.h>

namespace primref::cpu {
namespace {

Windows sliding_windows(const Axis& axis) {
  Windows windows{axis.inputs, std::vector<Range>(axis.outputs), axis.dilation, axis};
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const int64_t start = i * axis.stride - axis.padding;
    const int64_t skipped = start < 0 ? divide_up(-start, axis.dilation) : 0;
    windows.ranges[i] = {start + skipped * axis.dilation,
                         std::min(start + (axis.taps - 1) * axis.dilation + 1, axis.inputs)};
  }
  return windows;
}

Windows adaptive_windows(int64_t inputs, int64_t outputs) {
  Windows windows{inputs, std::vector<Range>(outputs)};
  for (int64_t i = 0; i < outputs; ++i)
    windows.ranges[i] = {i * inputs / outputs, divide_up((i + 1) * inputs, outputs)};
  return windows;
}

}  // namespace

PoolWindows windows_of(const Call& call) {
  const Tensor& self = call.self();
  PoolWindows windows;
  if (const auto output_size = call.arg<std::optional<Ints>>("output_size")) {
    for (int64_t dim = -std::ssize(*output_size); dim < 0; ++dim)
      windows.end()[dim] = adaptive_windows(self.shape().end()[dim].value(), output_size->end()[dim]);
    return windows;
  }
  for (const PoolAxis& axis : pool_axes(call)) {
    windows.end()[axis.dim - self.rank()] = sliding_windows(
        {axis.length.value(), axis.count.value(), axis.kernel, axis.stride, axis.padding, axis.dilation});
  }
  return windows;
}

}  // namespace primref::cpu
