// Max pooling without indices: the rows under a window are folded into one line, and then the line's windows.
#include <primref/refs/pool_call.h>

#include "kernels.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

void pool_planes(const float* input, float* out, Range planes, const PoolAxis& down, const PoolAxis& across) {
  const int64_t height = down.length.value();
  const int64_t width = across.length.value();
  const int64_t rows = down.count.value();
  const int64_t columns = across.count.value();
  const int64_t stride = across.stride;
  // The line has the padding on both sides.
  const int64_t covered = (columns - 1) * stride + (across.kernel - 1) * across.dilation + 1;
  std::vector<float> line(std::max(covered, across.padding + width), -INFINITY);
  float* inside = line.data() + across.padding;
  for (int64_t row = planes.begin * rows; row < planes.end * rows; ++row) {
    std::fill_n(inside, width, -INFINITY);
    for (int64_t tap = 0; tap < down.kernel; ++tap) {
      const int64_t y = row % rows * down.stride + tap * down.dilation - down.padding;
      if (y < 0 || y >= height) continue;
      const float* from = input + (row / rows * height + y) * width;
#pragma omp simd
      for (int64_t x = 0; x < width; ++x) inside[x] = kLarger(inside[x], from[x]);
    }
    float* to = out + row * columns;
    std::fill_n(to, columns, -INFINITY);
    for (int64_t tap = 0; tap < across.kernel; ++tap) {
      const float* from = line.data() + tap * across.dilation;
#pragma omp simd
      for (int64_t x = 0; x < columns; ++x) to[x] = kLarger(to[x], from[x * stride]);
    }
  }
}

void max_pool_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  const auto axes = pool_axes(call);
  const Tensor input = packed(b, self, DType::float32);
  const int64_t plane = (axes[0].length * axes[1].length).value();
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    parallel_for(self.numel().value() / plane, plane * 8, [&](Range planes) {
      pool_planes(input.data_as<float>(), result.data_as<float>(), planes, axes[0], axes[1]);
    });
  });
}

}  // namespace

void add_max_pool(AddKernel add) { add("max_pool2d", {.run = max_pool_kernel, .accepts = works_in_float32}); }

}  // namespace primref::cpu
