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

/// The windows along one axis. Each is a range of inputs, of which every `step`-th belongs to it.
struct Windows {
  int64_t inputs = 1;
  int64_t step = 1;
  std::vector<Range> ranges{{0, 1}};
};

Windows sliding_windows(const Axis& axis) {
  Windows windows{axis.inputs, axis.dilation, std::vector<Range>(axis.outputs)};
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const int64_t start = i * axis.stride - axis.padding;
    const int64_t skipped = start < 0 ? divide_up(-start, axis.dilation) : 0;
    windows.ranges[i] = {start + skipped * axis.dilation,
                         std::min(start + (axis.taps - 1) * axis.dilation + 1, axis.inputs)};
  }
  return windows;
}

Windows adaptive_windows(int64_t inputs, int64_t outputs) {
  Windows windows{inputs, 1, std::vector<Range>(outputs)};
  for (int64_t i = 0; i < outputs; ++i)
    windows.ranges[i] = {i * inputs / outputs, divide_up((i + 1) * inputs, outputs)};
  return windows;
}

/// The first of equal elements wins, and the last NaN.
template <class T>
void pool_channel(const T* input, T* values, int64_t* positions, const std::array<Windows, 3>& windows) {
  const auto& [deep, down, across] = windows;
  for (const Range zs : deep.ranges) {
    for (const Range ys : down.ranges) {
      for (const Range xs : across.ranges) {
        T largest = -INFINITY;
        int64_t place = (zs.begin * down.inputs + ys.begin) * across.inputs + xs.begin;
        for (int64_t z = zs.begin; z < zs.end; z += deep.step) {
          for (int64_t y = ys.begin; y < ys.end; y += down.step) {
            const int64_t line = (z * down.inputs + y) * across.inputs;
#pragma GCC unroll 1
            for (int64_t i = line + xs.begin; i < line + xs.end; i += across.step) {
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
void pool_channels(const Tensor& values, const Tensor& positions, const Tensor& input,
                   const std::array<Windows, 3>& windows) {
  const int64_t inputs = windows[0].inputs * windows[1].inputs * windows[2].inputs;
  const int64_t channels = input.numel().value() / inputs;
  const int64_t outputs = values.numel().value() / channels;
  parallel_for(channels, 32 * (inputs + outputs), [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i)
      pool_channel(input.data_as<T>() + i * inputs, values.data_as<T>() + i * outputs,
                   positions.data_as<int64_t>() + i * outputs, windows);
  });
}

void pool_with_indices(Call& call, const std::array<Windows, 3>& windows) {
  Builder& b = call.builder;
  const DType wide = accumulator(call.self().dtype());
  write_packed(b, call.result(), wide, [&](const Tensor& values) {
    write_packed(b, call.results[1].tensor(), DType::int64, [&](const Tensor& positions) {
      (wide == DType::float32 ? pool_channels<float> : pool_channels<double>)(values, positions,
                                                                              packed(b, call.self(), wide), windows);
    });
  });
}

void indices_kernel(Call& call) {
  const Axes axes = axes_of(call);
  pool_with_indices(call, {sliding_windows(axes[0]), sliding_windows(axes[1]), sliding_windows(axes[2])});
}

void adaptive_kernel(Call& call, const Tensor& self, const Ints& output_size) {
  std::array<Windows, 3> windows;
  for (int64_t dim = -std::ssize(output_size); dim < 0; ++dim)
    windows.end()[dim] = adaptive_windows(self.shape().end()[dim].value(), output_size.end()[dim]);
  pool_with_indices(call, windows);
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
  for (const char* op : {"adaptive_max_pool2d", "adaptive_max_pool3d"})
    add(op, {.run = adaptive_kernel, .accepts = pools_floats});
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"})
    add(op, {.run = max_pool_kernel,
             .accepts = [](const Call& call) { return works_in_float32(call) && has_elements(call); }});
}

}  // namespace primref::cpu
