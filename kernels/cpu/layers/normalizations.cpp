// Softmax and the normalizations, in one visit to each row while it is in the cache.
#include <primref/meta/dims.h>

#include <cmath>

#include "epilogue.h"
#include "kernels.h"
#include "simd/curves.h"
#include "simd/folds.h"
#include "support/blocks.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

void apply_affine(float* y, const float* x, int64_t count, Affine<float> map) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - map.center) * map.scale + map.shift;
}

/// The same with a scale and a shift for each element.
void apply_parameters(float* y, const float* x, int64_t count, Affine<float> map, const float* scales,
                      const float* shifts) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - map.center) * map.scale * scales[i] + shifts[i];
}

void square_deviations(float* y, const float* x, int64_t count, float mean) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * (x[i] - mean);
}

void divide(float* y, int64_t count, float divisor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] /= divisor;
}

/// The sum of what `fill(terms, first, count)` gives for each block of a row.
template <class Fill>
double sum_in_blocks(int64_t length, Fill fill) {
  alignas(kCacheLine) Block<float> terms;
  double total = 0;
  for (int64_t done = 0; done < length; done += kBlock) {
    const int64_t count = std::min(kBlock, length - done);
    fill(terms.data(), done, count);
    total += sum_of(terms.data(), count);
  }
  return total;
}

/// The map to a mean of 0 and a variance of 1.
Affine<float> standardizing(const float* x, int64_t length, double eps) {
  const auto mean = static_cast<float>(sum_of(x, length) / static_cast<double>(length));
  const double squares = sum_in_blocks(length, [&](float* terms, int64_t first, int64_t count) {
    widest<float, square_deviations>()(terms, x + first, count, mean);
  });
  return {mean, static_cast<float>(1 / std::sqrt(squares / static_cast<double>(length) + eps))};
}

/// Calls `work(row, from, to)` for each run of `length` elements, in float32.
template <class Work>
void map_rows(Builder& b, const Tensor& out, const Tensor& self, int64_t length, Work work) {
  const Tensor input = packed(b, self, DType::float32);
  write_packed(b, out, DType::float32, [&](const Tensor& result) {
    const float* from = input.data_as<float>();
    auto* to = result.data_as<float>();
    parallel_for(out.numel().value() / length, length * 16, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) work(row, from + row * length, to + row * length);
    });
  });
}

enum class Softmax : uint8_t { plain, safe, logarithm };

template <Softmax kKind>
void softmax_kernel(Builder& b, const Result& out, const Tensor& self) {
  const int64_t length = self.size(self.rank() - 1).value();
  const auto affine = widest<float, apply_affine>();
  map_rows(b, out, self, length, [=](int64_t /*row*/, const float* x, float* y) {
    const float largest = largest_of(x, length);
    if (kKind == Softmax::safe && largest == -INFINITY) return static_cast<void>(std::fill_n(y, length, 0.0F));
    const auto exponentials = [&](float* terms, int64_t first, int64_t count) {
      affine(terms, x + first, count, {.center = largest});
      apply_curve(Curve::exp, terms, terms, count);
    };
    if constexpr (kKind == Softmax::logarithm) {
      affine(y, x, length,
             {.center = largest, .shift = -static_cast<float>(std::log(sum_in_blocks(length, exponentials)))});
    } else {
      exponentials(y, 0, length);
      widest<float, divide>()(y, length, static_cast<float>(sum_of(y, length)));
    }
  });
}

bool is_along_rows(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  const bool keeps_dtype = call.results[0].tensor().dtype() == self.dtype();
  return works_in_float32(call) && keeps_dtype && wrap_dim(call.arg<int64_t>(1), self) == self.rank() - 1;
}

/// Calls `apply(row, x, y, map)` with each row's standardizing map, which is also the op's second and third result.
template <class Apply>
void standardize_rows(Call& call, int64_t length, double eps, Apply apply) {
  Builder& b = call.builder;
  write_packed(b, call.results[1].tensor(), DType::float32, [&](const Tensor& means) {
    write_packed(b, call.results[2].tensor(), DType::float32, [&](const Tensor& inverses) {
      map_rows(b, call.results[0].tensor(), call.args[0].tensor(), length, [&](int64_t row, const float* x, float* y) {
        const Affine<float> map = standardizing(x, length, eps);
        apply(row, x, y, map);
        means.data_as<float>()[row] = map.center;
        inverses.data_as<float>()[row] = map.scale;
      });
    });
  });
}

void layer_norm_kernel(Call& call, Builder& b, const Value& /*input*/, const Shape& normalized_shape,
                       const Tensor& weight, const Tensor& bias, double eps) {
  const int64_t length = product(normalized_shape).value();
  const Tensor scales = parameter_or(b, weight, length, 1);
  const Tensor shifts = parameter_or(b, bias, length, 0);
  standardize_rows(call, length, eps, [&](int64_t /*row*/, const float* x, float* y, Affine<float> map) {
    widest<float, apply_parameters>()(y, x, length, map, scales.data_as<float>(), shifts.data_as<float>());
  });
}

void group_norm_kernel(Call& call, Builder& b, const Value& /*input*/, const Tensor& weight, const Tensor& bias,
                       int64_t /*samples*/, int64_t channels, int64_t pixels, int64_t groups, double eps) {
  const int64_t each = channels / groups;
  const Tensor scales = parameter_or(b, weight, channels, 1);
  const Tensor shifts = parameter_or(b, bias, channels, 0);
  standardize_rows(call, each * pixels, eps, [&](int64_t row, const float* x, float* y, Affine<float> map) {
    const float* scale = scales.data_as<float>() + row % groups * each;
    const float* shift = shifts.data_as<float>() + row % groups * each;
    for (int64_t i = 0; i < each; ++i)
      widest<float, apply_affine>()(y + i * pixels, x + i * pixels, pixels,
                                    {map.center, map.scale * scale[i], shift[i]});
  });
}

/// `apply_affine` with a map for each element.
void apply_each(float* y, const float* x, int64_t count, const float* centers, const float* scales,
                const float* shifts) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - centers[i]) * scales[i] + shifts[i];
}

/// For short planes, as with channels last. The maps are spread out over a run of elements, whose pattern repeats.
void apply_in_runs(float* y, const float* x, int64_t count, const std::vector<Affine<float>>& maps, int64_t plane) {
  constexpr int64_t kShortestRun = 256;
  const int64_t period = std::ssize(maps) * plane;
  const int64_t run = divide_up(kShortestRun, period) * period;
  std::vector<float> spread(3 * run);
  for (int64_t i = 0; i < run; ++i) {
    const Affine<float>& map = maps[i % period / plane];
    std::tie(spread[i], spread[run + i], spread[2 * run + i]) = std::tie(map.center, map.scale, map.shift);
  }
  parallel_for(divide_up(count, run), 16 * run, [&](Range runs) {
    for (int64_t first = runs.begin * run; first < runs.end * run; first += run) {
      widest<float, apply_each>()(y + first, x + first, std::min(run, count - first), spread.data(), &spread[run],
                                  &spread[2 * run]);
    }
  });
}

/// The result has no gaps, so its memory is a sequence of *planes*: runs of elements that belong to one channel.
void batch_norm_kernel(Call& call, Builder& b, const Result& out, const Tensor& input) {
  constexpr int64_t kShortestPlane = 16;
  const std::vector<Affine<float>> maps = RunningNorm(call).maps<float>(call.builder);
  const int64_t plane = (maps.size() == 1 ? out.numel() : out.stride(1)).value();
  const auto memory_of = [](const Tensor& dense) { return dense.view({dense.numel()}, {1}, dense.offset()); };
  const bool lies_alike = has_strides(input, out.strides());
  if (!lies_alike) copy_(b, out, input);
  const Tensor values = memory_of(lies_alike ? input : out);
  if (plane >= kShortestPlane) {
    const auto affine = widest<float, apply_affine>();
    return map_rows(b, memory_of(out), values, plane,
                    [&](int64_t row, const float* x, float* y) { affine(y, x, plane, maps[row % maps.size()]); });
  }
  const Tensor wide = packed(b, values, DType::float32);
  write_packed(b, memory_of(out), DType::float32, [&](const Tensor& result) {
    apply_in_runs(result.data_as<float>(), wide.data_as<float>(), out.numel().value(), maps, plane);
  });
}

}  // namespace

void add_normalizations(AddKernel add) {
  add("_softmax", {.run = softmax_kernel<Softmax::plain>, .accepts = is_along_rows});
  add("_safe_softmax", {.run = softmax_kernel<Softmax::safe>, .accepts = is_along_rows});
  add("_log_softmax", {.run = softmax_kernel<Softmax::logarithm>, .accepts = is_along_rows});
  add("native_layer_norm", {.run = layer_norm_kernel, .accepts = works_in_float32});
  add("native_group_norm", {.run = group_norm_kernel, .accepts = works_in_float32});
  add("_native_batch_norm_legit_no_training", {.run = batch_norm_kernel, .accepts = works_in_float32});
}

}  // namespace primref::cpu
