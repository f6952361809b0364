// Bilinear sampling at the points of a grid. The corners of a block of points are found once, and serve all channels.
#include "kernels.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/parallel.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

constexpr int64_t kPoints = 1024;
constexpr int64_t kBilinear = 0;
constexpr int64_t kBorder = 1;

/// The two pixels on either side of a coordinate.
struct Neighbours {
  Neighbours(float coordinate, int64_t length, bool aligns_corners, bool has_border) {
    const auto size = static_cast<float>(length);
    float at = aligns_corners ? (coordinate + 1) * 0.5F * (size - 1) : (coordinate + 1) * 0.5F * size - 0.5F;
    if (has_border) at = kSmaller(kLarger(at, 0.0F), size - 1);
    const float before = std::floor(at);
    const auto pixel = [&](float place) { return place >= 0 && place < size ? static_cast<int32_t>(place) : -1; };
    pixels = {pixel(before), pixel(before + 1)};
    weights = {before + 1 - at, at - before};
  }

  /// -1 is outside.
  std::array<int32_t, 2> pixels;
  std::array<float, 2> weights;
};

struct Corner {
  std::array<int32_t, kPoints> offsets;
  /// All ones, or zeros for a pixel that is outside. A weight of 0 would not keep an infinity out.
  std::array<uint32_t, kPoints> masks;
  std::array<float, kPoints> weights;
};

void sample(float* out, const float* channel, const Corner* corners, int64_t count) {
  const auto share = [=](const Corner& corner, int64_t i) {
    return functors::float_of(functors::bits_of(channel[corner.offsets[i]]) & corner.masks[i]) * corner.weights[i];
  };
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = share(corners[0], i) + share(corners[1], i) + share(corners[2], i) + share(corners[3], i);
}

void sampling_kernel(Builder& b, const Result& out, const Tensor& input, const Tensor& grid, int64_t /*interpolation*/,
                     int64_t padding_mode, bool align_corners) {
  const Tensor images = packed(b, input, DType::float32);
  const Tensor coordinates = packed(b, grid, DType::float32);
  const int64_t channels = input.size(1).value();
  const int64_t height = input.size(2).value();
  const int64_t width = input.size(3).value();
  const int64_t points = (grid.size(1) * grid.size(2)).value();
  const int64_t blocks = divide_up(points, kPoints);
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    parallel_for(input.size(0).value() * blocks, 32 * std::min(points, kPoints) * (channels + 4), [&](Range some) {
      std::array<Corner, 4> corners;
      for (int64_t block = some.begin; block < some.end; ++block) {
        const int64_t image = block / blocks;
        const Range own = Range{block % blocks, block % blocks + 1}.scaled(kPoints, points);
        const float* pairs = coordinates.data_as<float>() + 2 * (image * points + own.begin);
        for (int64_t i = 0; i < own.size(); ++i) {
          const Neighbours x(pairs[2 * i], width, align_corners, padding_mode == kBorder);
          const Neighbours y(pairs[2 * i + 1], height, align_corners, padding_mode == kBorder);
          for (size_t k = 0; k < corners.size(); ++k) {
            const bool is_inside = (y.pixels[k / 2] | x.pixels[k % 2]) >= 0;
            corners[k].offsets[i] = is_inside ? static_cast<int32_t>(y.pixels[k / 2] * width + x.pixels[k % 2]) : 0;
            corners[k].masks[i] = is_inside ? ~0U : 0;
            corners[k].weights[i] = y.weights[k / 2] * x.weights[k % 2];
          }
        }
        for (int64_t i = image * channels; i < (image + 1) * channels; ++i) {
          widest<float, sample>()(result.data_as<float>() + i * points + own.begin,
                                  images.data_as<float>() + i * height * width, corners.data(), own.size());
        }
      }
    });
  });
}

bool accepts(const Call& call) {
  // A float holds the place of every pixel of such an image.
  constexpr int64_t kMostPixels = 1 << 24;
  const Tensor& input = call.args[0].tensor();
  return works_in_float32(call) && has_elements(call) && (input.size(2) * input.size(3)).value() <= kMostPixels &&
         unpack<int64_t>(call.named("interpolation_mode")) == kBilinear &&
         unpack<int64_t>(call.named("padding_mode")) <= kBorder;
}

}  // namespace

void add_grid_sampling(AddKernel add) { add("grid_sampler_2d", {.run = sampling_kernel, .accepts = accepts}); }

}  // namespace primref::cpu
