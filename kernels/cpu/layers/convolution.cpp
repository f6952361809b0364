// Convolution as matrix products: each tile of the result gathers the inputs that it reads into the columns of a
// matrix, which is then multiplied by the filters.
#include <primref/prims/convolution.h>
#include <primref/prims/prims.h>

#include <climits>

#include "kernels.h"
#include "support/block_cache.h"
#include "support/packed.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// A tile's columns hold about so many elements, within these bounds on their number.
constexpr int64_t kTileElements = 256 << 10;
constexpr int64_t kFewestColumns = 128;
constexpr int64_t kMostColumns = 2048;
constexpr int64_t kTileFilters = 256;

/// One spatial dim.
struct Axis {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// Along one axis, a tap joins `count` evenly spaced outputs from `first` on to as many inputs from `source` on.
struct Reach {
  int64_t first;
  int64_t count;
  int64_t source;
};

/// The spatial dims, made up to three.
class Geometry {
 public:
  Geometry(const Convolution& c, const Tensor& out) : transposed_(c.transposed) {
    for (int64_t i = 0; i < c.axes(); ++i) {
      axes_[3 - c.axes() + i] = {c.input.size(i + 2).value(),
                                 out.size(i + 2).value(),
                                 c.weight.size(i + 2).value(),
                                 c.stride[i],
                                 c.padding[i],
                                 c.dilation[i]};
    }
  }

  int64_t volume(int64_t Axis::*size) const { return axes_[0].*size * axes_[1].*size * axes_[2].*size; }

  /// Fills a row of `columns` for each channel and tap, with an element for each of the outputs in `tile`.
  template <class T>
  void gather(const T* input, int64_t channels, Range tile, T* columns) const {
    const auto& [depth, height, width] = axes_;
    const int64_t taps = volume(&Axis::taps);
    const int64_t plane = volume(&Axis::inputs);
    std::fill_n(columns, channels * taps * tile.size(), T(0));
    // The tile is a run of whole lines, with part of one at either end.
    for (int64_t start = tile.begin; start < tile.end;) {
      const int64_t line = start / width.outputs;
      const int64_t x = start % width.outputs;
      const int64_t y = line % height.outputs;
      const int64_t z = line / height.outputs;
      const int64_t length = std::min(width.outputs - x, tile.end - start);
      const int64_t lines = length < width.outputs ? 1 : std::min((tile.end - start) / length, height.outputs - y);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Reach deep = reach(depth, tap / width.taps / height.taps, {z, z + 1});
        const Reach down = reach(height, tap / width.taps % height.taps, {y, y + lines});
        const Reach across = reach(width, tap % width.taps, {x, x + length});
        if (deep.count <= 0 || down.count <= 0 || across.count <= 0) continue;
        const int64_t source = (deep.source * height.inputs + down.source) * width.inputs + across.source;
        const int64_t column = start - tile.begin + (down.first - y) * width.outputs + across.first - x;
        for (int64_t channel = 0; channel < channels; ++channel) {
          copy_block(input + channel * plane + source, columns + (channel * taps + tap) * tile.size() + column,
                     down.count, across.count);
        }
      }
      start += lines * length;
    }
  }

  /// Whether the input is the matrix of columns as it stands.
  bool is_pointwise() const {
    return llvm::all_of(
        axes_, [](const Axis& a) { return a.taps == 1 && a.stride == 1 && a.padding == 0 && a.inputs == a.outputs; });
  }

 private:
  int64_t input_step(const Axis& axis) const { return transposed_ ? 1 : axis.stride; }
  int64_t output_step(const Axis& axis) const { return transposed_ ? axis.stride : 1; }

  template <class T>
  void copy_block(const T* input, T* columns, int64_t lines, int64_t count) const {
    const auto& [depth, height, width] = axes_;
    const int64_t from_step = input_step(width);
    const int64_t to_step = output_step(width);
    for (int64_t line = 0; line < lines; ++line) {
      const T* from = input + line * input_step(height) * width.inputs;
      T* to = columns + line * output_step(height) * width.outputs;
      if (from_step == to_step) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
      }
    }
  }

  Reach reach(const Axis& axis, int64_t tap, Range outputs) const {
    const int64_t shift = tap * axis.dilation - axis.padding;
    // The least `i` that is not negative, and has `i * stride + shift >= bound`.
    const auto steps_to = [&](int64_t bound) { return divide_up(std::max<int64_t>(bound - shift, 0), axis.stride); };
    if (transposed_) {
      const int64_t source = steps_to(outputs.begin);
      return {source * axis.stride + shift, std::min(steps_to(outputs.end), axis.inputs) - source, source};
    }
    const int64_t first = std::max(steps_to(0), outputs.begin);
    return {first, std::min(steps_to(axis.inputs), outputs.end) - first, first * axis.stride + shift};
  }

  std::array<Axis, 3> axes_;
  bool transposed_;
};

/// All tensors are contiguous, and the weight has a row for each of the result's channels.
template <class T>
void convolve(const Convolution& c, const Geometry& geometry, const Tensor& out) {
  const int64_t channels = c.input.size(1).value() / c.groups;
  const int64_t filters = out.size(1).value() / c.groups;
  const int64_t depth = channels * geometry.volume(&Axis::taps);
  const int64_t pixels = geometry.volume(&Axis::outputs);
  const int64_t across = divide_up(pixels, std::clamp(kTileElements / depth, kFewestColumns, kMostColumns));
  const int64_t down = divide_up(filters, kTileFilters);
  const int64_t tiles = out.size(0).value() * c.groups * across * down;
  const int64_t multiplications = out.numel().value() * depth;
  const int64_t room = geometry.is_pointwise() ? 0 : depth * divide_up(pixels, across);
  run_tasks(tiles, threads_for_products(multiplications), [&](int64_t tile) {
    const int64_t group = tile / (across * down);  // counted through all samples
    const Range j = Range{0, pixels}.part(tile / down % across, across);
    const Range i = Range{0, filters}.part(tile % down, down);
    const int64_t first_filter = group % c.groups * filters + i.begin;
    const T* input = c.input.data_as<T>() + group * channels * geometry.volume(&Axis::inputs);
    const Scratch<T> scratch(room);
    T* columns = scratch.data();
    if (room > 0) geometry.gather(input, channels, j, columns);
    T* result = out.data_as<T>() + (group * filters + i.begin) * pixels + j.begin;
    for (int64_t row = 0; c.bias && row < i.size(); ++row) {
      std::fill_n(result + row * pixels, j.size(), c.bias.data_as<T>()[first_filter + row]);
    }
    multiply_tile<T>({result, pixels, 1}, {c.weight.data_as<T>() + first_filter * depth, depth, 1},
                     {room > 0 ? columns : input + j.begin, room > 0 ? j.size() : pixels, 1},
                     {i.size(), depth, j.size()}, static_cast<bool>(c.bias));
  });
}

void convolution_kernel(Call& call, Builder& b, const Result& out) {
  Convolution c(call);
  const Geometry geometry(c, out);
  if (c.transposed) {
    const Shape by_group{c.groups, floor_div(c.weight.size(0), c.groups), c.weight.size(1),
                         geometry.volume(&Axis::taps)};
    c.weight = transpose(b, reshape(b, c.weight, by_group), 1, 2);
  }
  const DType wide = accumulator(out.dtype());
  for (Tensor* operand : {&c.input, &c.weight, &c.bias}) *operand = packed(b, *operand, wide);
  write_packed(b, out, wide, [&](const Tensor& result) {
    (wide == DType::float32 ? convolve<float> : convolve<double>)(c, geometry, result);
  });
}

bool accepts(const Call& call) {
  const Tensor& out = call.results[0].tensor();
  const auto suits = [](const Tensor& tensor) {
    return tensor.numel().value() > 0 && tensor.numel().value() / tensor.size(0).value() <= INT_MAX;
  };
  return is_floating(out.dtype()) && suits(out) && suits(call.args[0].tensor()) &&
         call.args[1].tensor().numel().value() <= INT_MAX;
}

}  // namespace

void add_convolution(AddKernel add) { add("convolution", {.run = convolution_kernel, .accepts = accepts}); }

}  // namespace primref::cpu
