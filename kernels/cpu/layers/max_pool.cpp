// Max pooling without indices: the rows under a window are folded into one line, and then the line's windows.
#include <primref/refs/pool_call.h>

#include "grid.h"
#include "kernels.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

void keep_larger(float* to, const float* from, int64_t step, int64_t count) {
#pragma omp simd simdlen(8)
  for (int64_t x = 0; x < count; ++x) to[x] = kLarger(to[x], from[x * step]);
}

/// Rows of the result are counted through all channels.
void pool_rows(const float* input, float* out, Range rows, Axes axes) {
  const auto [deep, down, across] = axes;
  // The line has the padding on both sides.
  const int64_t covered = (across.outputs - 1) * across.stride + (across.taps - 1) * across.dilation + 1;
  std::vector<float> line(std::max(covered, across.padding + across.inputs), -INFINITY);
  float* inside = line.data() + across.padding;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t plane = row / down.outputs;
    std::fill_n(inside, across.inputs, -INFINITY);
    for (int64_t i = 0; i < deep.taps; ++i) {
      const int64_t z = plane % deep.outputs * deep.stride + i * deep.dilation - deep.padding;
      for (int64_t j = 0; j < down.taps && z >= 0 && z < deep.inputs; ++j) {
        const int64_t y = row % down.outputs * down.stride + j * down.dilation - down.padding;
        if (y < 0 || y >= down.inputs) continue;
        keep_larger(inside, input + ((plane / deep.outputs * deep.inputs + z) * down.inputs + y) * across.inputs, 1,
                    across.inputs);
      }
    }
    float* to = out + row * across.outputs;
    std::fill_n(to, across.outputs, -INFINITY);
    for (int64_t tap = 0; tap < across.taps; ++tap) {
      const float* from = line.data() + tap * across.dilation;
      // The usual stride gets a loop of its own.
      across.stride == 2 ? keep_larger(to, from, 2, across.outputs)
                         : keep_larger(to, from, across.stride, across.outputs);
    }
  }
}

void max_pool_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  Axes axes;
  for (const PoolAxis& axis : pool_axes(call)) {
    axes.end()[axis.dim - self.rank()] = {axis.length.value(), axis.count.value(), axis.kernel,
                                          axis.stride,         axis.padding,       axis.dilation};
  }
  const Tensor input = packed(b, self, DType::float32);
  const int64_t bytes_each = axes[0].taps * axes[1].taps * axes[2].inputs * 8;
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    parallel_for(out.numel().value() / axes[2].outputs, bytes_each, [&](Range rows) {
      widest<float, pool_rows>()(input.data_as<float>(), result.data_as<float>(), rows, axes);
    });
  });
}

}  // namespace

void add_max_pool(AddKernel add) {
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"})
    add(op, {.run = max_pool_kernel,
             .accepts = [](const Call& call) { return works_in_float32(call) && has_elements(call); }});
}

}  // namespace primref::cpu
