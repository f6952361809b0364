// Max pools that also give the position of each maximum.
#include "kernels.h"
#include "pool_windows.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

/// The first of equal elements wins, and the last NaN.
template <class T>
void pool_channel(const T* input, T* values, int64_t* positions, const PoolWindows& windows) {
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

template <class T>
void pool_channels(const Tensor& values, const Tensor& positions, const Tensor& input, const PoolWindows& windows) {
  const int64_t inputs = windows[0].inputs * windows[1].inputs * windows[2].inputs;
  const int64_t channels = input.numel().value() / inputs;
  const int64_t outputs = values.numel().value() / channels;
  parallel_for(channels, 32 * (inputs + outputs), [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i)
      pool_channel(input.data_as<T>() + i * inputs, values.data_as<T>() + i * outputs,
                   positions.data_as<int64_t>() + i * outputs, windows);
  });
}

void indices_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  const DType wide = accumulator(self.dtype());
  const auto pool = wide == DType::float32 ? pool_channels<float> : pool_channels<double>;
  write_packed(b, out, wide, [&](const Tensor& values) {
    write_packed(b, call.results[1].tensor(), DType::int64,
                 [&](const Tensor& positions) { pool(values, positions, packed(b, self, wide), windows_of(call)); });
  });
}

}  // namespace

void add_pools_with_indices(AddKernel add) {
  for (const char* op :
       {"max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool3d"})
    add(op, {.run = indices_kernel, .accepts = has_float_elements});
}

}  // namespace primref::cpu
