// Bilinear sampling at the points of a grid, and its gradients. The corners of a block of points are found once, and
// serve all channels.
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
    rate = has_border && !(at > 0 && at < size - 1) ? 0 : (aligns_corners ? size - 1 : size) * 0.5F;
  }

  /// -1 is outside.
  std::array<int32_t, 2> pixels;
  std::array<float, 2> weights;
  /// How fast the place among the pixels moves with the coordinate.
  float rate;
};

struct Corner {
  std::array<int32_t, kPoints> offsets;
  /// All ones, or zeros for a pixel that is outside. A weight of 0 would not keep an infinity out.
  std::array<uint32_t, kPoints> masks;
  std::array<float, kPoints> weights;
};

float value_at(const float* channel, const Corner& corner, int64_t i) {
  return functors::float_of(functors::bits_of(channel[corner.offsets[i]]) & corner.masks[i]);
}

void sample(float* out, const float* channel, const Corner* corners, int64_t count) {
  const auto share = [=](const Corner& corner, int64_t i) { return value_at(channel, corner, i) * corner.weights[i]; };
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = share(corners[0], i) + share(corners[1], i) + share(corners[2], i) + share(corners[3], i);
}

/// For each corner, adds up its pixels' products with the gradient.
void add_corner_products(float* totals, const float* channel, const float* grad, const Corner* corners, int64_t count) {
  for (size_t k = 0; k < 4; ++k, totals += kPoints) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) totals[i] += value_at(channel, corners[k], i) * grad[i];
  }
}

/// The arguments that the op and its gradient share.
struct Sampling {
  explicit Sampling(const Call& call)
      : input(packed(call.builder, call.arg<Tensor>("input"), DType::float32)),
        grid(packed(call.builder, call.arg<Tensor>("grid"), DType::float32)),
        has_border(call.arg<int64_t>("padding_mode") == kBorder),
        aligns_corners(call.arg<bool>("align_corners")) {}

  Range points_of(int64_t block) const { return Range{block, block + 1}.scaled(kPoints, points); }

  /// Along the width and then the height, for a point counted through all images.
  std::array<Neighbours, 2> neighbours_of(int64_t point) const {
    return {Neighbours(coordinates[2 * point], width, aligns_corners, has_border),
            Neighbours(coordinates[2 * point + 1], height, aligns_corners, has_border)};
  }

  void find_corners(std::array<Corner, 4>& corners, int64_t image, Range own) const {
    for (int64_t i = 0; i < own.size(); ++i) {
      const auto [x, y] = neighbours_of(image * points + own.begin + i);
      for (size_t k = 0; k < corners.size(); ++k) {
        const bool is_inside = (y.pixels[k / 2] | x.pixels[k % 2]) >= 0;
        corners[k].offsets[i] = is_inside ? static_cast<int32_t>(y.pixels[k / 2] * width + x.pixels[k % 2]) : 0;
        corners[k].masks[i] = is_inside ? ~0U : 0;
        corners[k].weights[i] = y.weights[k / 2] * x.weights[k % 2];
      }
    }
  }

  /// Shares the blocks of all images among threads.
  void for_each_block(llvm::function_ref<void(int64_t image, Range own, const Corner* corners)> work) const {
    parallel_for(images * blocks, 32 * std::min(points, kPoints) * (channels + 4), [&](Range some) {
      std::array<Corner, 4> corners;
      for (int64_t block = some.begin; block < some.end; ++block) {
        find_corners(corners, block / blocks, points_of(block % blocks));
        work(block / blocks, points_of(block % blocks), corners.data());
      }
    });
  }

  Tensor input;
  Tensor grid;
  bool has_border;
  bool aligns_corners;
  const float* pixels = input.data_as<float>();
  const float* coordinates = grid.data_as<float>();
  int64_t images = input.size(0).value();
  int64_t channels = input.size(1).value();
  int64_t height = input.size(2).value();
  int64_t width = input.size(3).value();
  int64_t points = (grid.size(1) * grid.size(2)).value();
  int64_t blocks = divide_up(points, kPoints);
};

void sampling_kernel(Call& call, Builder& b, const Result& out) {
  const Sampling s(call);
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    s.for_each_block([&, values = result.data_as<float>()](int64_t image, Range own, const Corner* corners) {
      for (int64_t i = image * s.channels; i < (image + 1) * s.channels; ++i)
        widest<float, sample>()(values + i * s.points + own.begin, s.pixels + i * s.height * s.width, corners,
                                own.size());
    });
  });
}

/// A task takes a few channels of an image, so each pixel adds its terms in the order of the points.
void spread_to_input(const Sampling& s, float* sums, const float* grad) {
  constexpr int64_t kChannels = 8;
  const int64_t groups = divide_up(s.channels, kChannels);
  const int64_t area = s.height * s.width;
  parallel_for(s.images * groups, 32 * s.points * kChannels, [&](Range some) {
    std::array<Corner, 4> corners;
    for (int64_t task = some.begin; task < some.end; ++task) {
      const int64_t first = task / groups * s.channels;
      const Range channels = Range{task % groups, task % groups + 1}.scaled(kChannels, s.channels);
      std::fill_n(sums + (first + channels.begin) * area, channels.size() * area, 0);
      for (int64_t block = 0; block < s.blocks; ++block) {
        const Range own = s.points_of(block);
        s.find_corners(corners, task / groups, own);
        for (int64_t channel = first + channels.begin; channel < first + channels.end; ++channel) {
          float* plane = sums + channel * area;
          const float* terms = grad + channel * s.points + own.begin;
          for (int64_t i = 0; i < own.size(); ++i) {
            for (const Corner& corner : corners) {
              if (corner.masks[i] != 0) plane[corner.offsets[i]] += terms[i] * corner.weights[i];
            }
          }
        }
      }
    }
  });
}

void gather_to_grid(const Sampling& s, float* slopes, const float* grad) {
  s.for_each_block([&](int64_t image, Range own, const Corner* corners) {
    std::array<float, 4 * kPoints> totals;
    for (size_t k = 0; k < 4; ++k) std::fill_n(&totals[k * kPoints], own.size(), 0);
    for (int64_t i = image * s.channels; i < (image + 1) * s.channels; ++i) {
      widest<float, add_corner_products>()(totals.data(), s.pixels + i * s.height * s.width,
                                           grad + i * s.points + own.begin, corners, own.size());
    }
    for (int64_t i = 0; i < own.size(); ++i) {
      const int64_t point = image * s.points + own.begin + i;
      const auto [x, y] = s.neighbours_of(point);
      const auto rise = [&](int64_t from, int64_t to) { return totals[to * kPoints + i] - totals[from * kPoints + i]; };
      slopes[2 * point] = (rise(0, 1) * y.weights[0] + rise(2, 3) * y.weights[1]) * x.rate;
      slopes[2 * point + 1] = (rise(0, 2) * x.weights[0] + rise(1, 3) * x.weights[1]) * y.rate;
    }
  });
}

void backward_kernel(Call& call, Builder& b, const Tensor& grad_output) {
  const Sampling s(call);
  const Tensor grad = packed(b, grad_output, DType::float32);
  for (const size_t i : {0, 1}) {
    if (call.results[i].is_none()) continue;
    write_packed(b, call.results[i].tensor(), DType::float32, [&](const Tensor& result) {
      (i == 0 ? spread_to_input : gather_to_grid)(s, result.data_as<float>(), grad.data_as<float>());
    });
  }
}

bool accepts(const Call& call) {
  // A float holds the place of every pixel of such an image.
  constexpr int64_t kMostPixels = 1 << 24;
  const auto input = call.arg<Tensor>("input");
  return works_in_float32(call) && has_elements(call) && (input.size(2) * input.size(3)).value() <= kMostPixels &&
         unpack<int64_t>(call.named("interpolation_mode")) == kBilinear &&
         unpack<int64_t>(call.named("padding_mode")) <= kBorder;
}

}  // namespace

void add_grid_sampling(AddKernel add) {
  add("grid_sampler_2d", {.run = sampling_kernel, .accepts = accepts});
  add("grid_sampler_2d_backward", {.run = backward_kernel, .accepts = accepts});
}

}  // namespace primref::cpu
