// Max pooling. Without indices, the rows under a window are folded into one line, and then the line's windows.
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

/// The taps of an output's window that lie within the input, as inputs from the first to beyond the last.
Range window_of(const Axis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.padding;
  const int64_t skipped = start < 0 ? divide_up(-start, axis.dilation) : 0;
  return {start + skipped * axis.dilation, std::min(start + (axis.taps - 1) * axis.dilation + 1, axis.inputs)};
}

/// The first of equal elements wins, and the last NaN.
template <class T>
void pool_channel(const T* input, T* values, int64_t* positions, Axes axes) {
  const auto [deep, down, across] = axes;
  for (int64_t row = 0; row < deep.outputs * down.outputs; ++row) {
    const Range zs = window_of(deep, row / down.outputs);
    const Range ys = window_of(down, row % down.outputs);
    for (int64_t column = 0; column < across.outputs; ++column) {
      const Range xs = window_of(across, column);
      T largest = -INFINITY;
      int64_t place = (zs.begin * down.inputs + ys.begin) * across.inputs + xs.begin;
      for (int64_t z = zs.begin; z < zs.end; z += deep.dilation) {
        for (int64_t y = ys.begin; y < ys.end; y += down.dilation) {
          const int64_t line = (z * down.inputs + y) * across.inputs;
#pragma GCC unroll 1
          for (int64_t i = line + xs.begin; i < line + xs.end; i += across.dilation) {
            const int64_t wins = int64_t{input[i] > largest} | int64_t{std::isnan(input[i])};
            place += (i - place) & -wins;
            largest = input[place];
          }
        }
      }
      *values++ = largest;
      *positions++ = place;
    }
  }
}

Axes axes_of(const Call& call) {
  Axes axes;
  for (const PoolAxis& axis : pool_axes(call)) {
    axes.end()[axis.dim - call.args[0].tensor().rank()] = {axis.length.value(), axis.count.value(), axis.kernel,
                                                           axis.stride,         axis.padding,       axis.dilation};
  }
  return axes;
}

template <class T>
void pool_with_indices(const Tensor& values, const Tensor& positions, const Tensor& input, const Axes& axes) {
  const int64_t inputs = volume(axes, &Axis::inputs);
  const int64_t outputs = volume(axes, &Axis::outputs);
  parallel_for(input.numel().value() / inputs, 32 * outputs * volume(axes, &Axis::taps), [&](Range channels) {
    for (int64_t i = channels.begin; i < channels.end; ++i)
      pool_channel(input.data_as<T>() + i * inputs, values.data_as<T>() + i * outputs,
                   positions.data_as<int64_t>() + i * outputs, axes);
  });
}

void indices_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  const DType wide = accumulator(self.dtype());
  write_packed(b, out, wide, [&](const Tensor& values) {
    write_packed(b, call.results[1].tensor(), DType::int64, [&](const Tensor& positions) {
      (wide == DType::float32 ? pool_with_indices<float>
                              : pool_with_indices<double>)(values, positions, packed(b, self, wide), axes_of(call));
    });
  });
}

bool pools_floats(const Call& call) { return is_floating(call.args[0].tensor().dtype()) && has_elements(call); }

void max_pool_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  const Axes axes = axes_of(call);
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
  for (const char* op : {"max_pool2d_with_indices", "max_pool3d_with_indices"})
    add(op, {.run = indices_kernel, .accepts = pools_floats});
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"})
    add(op, {.run = max_pool_kernel,
             .accepts = [](const Call& call) { return works_in_float32(call) && has_elements(call); }});
}

}  // namespace primref::cpu
