// The gradients of the normalizations, in two visits to the data where their rule takes ten. With
// `unit = (x - mean) * inverse_deviation` and `change = grad * weight`, the gradient by x is
//
//     (change - average(change) - unit * average(change * unit)) * inverse_deviation
#include "kernels.h"
#include "simd/folds.h"
#include "support/blocks.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

/// Consecutive elements that share their statistics.
struct Line {
  const float* grad;
  const float* x;
  int64_t length;
  float mean;
  float inverse_deviation;

  float unit(int64_t i) const { return (x[i] - mean) * inverse_deviation; }
};

/// Of some values, and of their products with `unit`.
struct Sums {
  double plain = 0;
  double with_unit = 0;

  void add(Sums more, double factor) {
    plain += more.plain * factor;
    with_unit += more.with_unit * factor;
  }
};

/// The line has a weight for each element if `kStep` is 1, and a single one if it is 0.
template <int64_t kStep>
Sums sums_of_changes(Line line, const float* weights) {
  alignas(kCacheLine) Block<float> changes, products;
  Sums sums;
  for (int64_t first = 0; first < line.length; first += kBlock) {
    const int64_t count = std::min(kBlock, line.length - first);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      changes[i] = line.grad[first + i] * weights[(first + i) * kStep];
      products[i] = changes[i] * line.unit(first + i);
    }
    sums.add({sum_of(changes.data(), count), sum_of(products.data(), count)}, 1);
  }
  return sums;
}

/// `sums` are those of the changes of all `count` elements that share the line's statistics.
template <int64_t kStep>
void store_gradient(float* to, Line line, const float* weights, Sums sums, int64_t count) {
  const auto plain = static_cast<float>(sums.plain / static_cast<double>(count));
  const auto with_unit = static_cast<float>(sums.with_unit / static_cast<double>(count));
#pragma omp simd
  for (int64_t i = 0; i < line.length; ++i)
    to[i] = (line.grad[i] * weights[i * kStep] - plain - line.unit(i) * with_unit) * line.inverse_deviation;
}

void add_to_columns(double* by_weight, double* by_bias, Line line) {
#pragma omp simd
  for (int64_t i = 0; i < line.length; ++i) {
    by_weight[i] += line.grad[i] * line.unit(i);
    by_bias[i] += line.grad[i];
  }
}

/// The operands of a call, contiguous and in float32.
class Gradients {
 public:
  Gradients(Call& call, std::string_view mean, std::string_view inverse_deviation, int64_t parameters)
      : call_(call),
        grad_(operand(call.arg<Tensor>(0))),
        x_(operand(call.arg<Tensor>("input"))),
        means_(operand(call.arg<Tensor>(mean))),
        inverses_(operand(call.arg<Tensor>(inverse_deviation))),
        weights_(parameter_or(call.builder, call.arg<Tensor>("weight"), parameters, 1)) {}

  /// The lines have equal lengths.
  Line line(int64_t which, int64_t length, int64_t statistic) const {
    return {grad_.data_as<float>() + which * length, x_.data_as<float>() + which * length, length,
            means_.data_as<float>()[statistic], inverses_.data_as<float>()[statistic]};
  }
  const float* weights() const { return weights_.data_as<float>(); }

  void write_by_input(llvm::function_ref<void(float*)> fill) const {
    write_packed(call_.builder, call_.result(), DType::float32, [&](const Tensor& out) { fill(out.data_as<float>()); });
  }

  /// `sums` gives those of `grad`, for a position in the weight.
  void write_by_parameters(llvm::function_ref<Sums(int64_t)> sums) const {
    for (const size_t result : {1, 2}) {
      if (call_.results[result].is_none()) continue;
      write_packed(call_.builder, call_.results[result].tensor(), DType::float32, [&](const Tensor& out) {
        for (int64_t i = 0; i < out.numel().value(); ++i)
          out.data_as<float>()[i] = static_cast<float>(result == 1 ? sums(i).with_unit : sums(i).plain);
      });
    }
  }

 private:
  Tensor operand(const Tensor& given) const { return packed(call_.builder, given, DType::float32); }

  Call& call_;
  Tensor grad_;
  Tensor x_;
  Tensor means_;
  Tensor inverses_;
  Tensor weights_;
};

void layer_norm_kernel(Call& call, const Value& /*grad*/, const Tensor& input, const Shape& normalized_shape) {
  // Each part sums its own rows for the weight and the bias. The parts depend on the sizes alone, so the bits repeat.
  constexpr int64_t kMostParts = 32;
  const int64_t length = product(normalized_shape).value();
  const int64_t rows = input.numel().value() / length;
  const int64_t parts = std::min(divide_up(rows, kMostParts), kMostParts);
  const Gradients gradients(call, "mean", "rstd", length);
  std::vector<double> columns(2 * parts * length);
  gradients.write_by_input([&](float* out) {
    run_tasks(parts, threads_for(16 * rows * length), [&](int64_t part) {
      const Range own = Range{0, rows}.part(part, parts);
      for (int64_t row = own.begin; row < own.end; ++row) {
        const Line line = gradients.line(row, length, row);
        const Sums sums = widest<float, sums_of_changes<1>>()(line, gradients.weights());
        widest<float, store_gradient<1>>()(out + row * length, line, gradients.weights(), sums, length);
        widest<float, add_to_columns>()(&columns[2 * part * length], &columns[(2 * part + 1) * length], line);
      }
    });
  });
  gradients.write_by_parameters([&](int64_t i) {
    Sums sums;
    for (int64_t part = 0; part < parts; ++part)
      sums.add({columns[(2 * part + 1) * length + i], columns[2 * part * length + i]}, 1);
    return sums;
  });
}

/// A *plane* is one channel of one sample. `members` planes share their statistics, and `plane_of` numbers them.
void differentiate_planes(const Gradients& gradients, const Tensor& input, int64_t channels, int64_t pixels,
                          int64_t members, llvm::function_ref<int64_t(int64_t statistic, int64_t member)> plane_of) {
  constexpr float kOne = 1;
  std::vector<Sums> planes(input.numel().value() / pixels);
  gradients.write_by_input([&](float* out) {
    parallel_for(std::ssize(planes) / members, 16 * members * pixels, [&](Range statistics) {
      for (int64_t statistic = statistics.begin; statistic < statistics.end; ++statistic) {
        Sums changes;
        for (int64_t member = 0; member < members; ++member) {
          const int64_t plane = plane_of(statistic, member);
          planes[plane] = widest<float, sums_of_changes<0>>()(gradients.line(plane, pixels, statistic), &kOne);
          changes.add(planes[plane], gradients.weights()[plane % channels]);
        }
        for (int64_t member = 0; member < members; ++member) {
          const int64_t plane = plane_of(statistic, member);
          widest<float, store_gradient<0>>()(out + plane * pixels, gradients.line(plane, pixels, statistic),
                                             gradients.weights() + plane % channels, changes, members * pixels);
        }
      }
    });
  });
  gradients.write_by_parameters([&](int64_t channel) {
    Sums sums;
    for (size_t plane = channel; plane < planes.size(); plane += channels) sums.add(planes[plane], 1);
    return sums;
  });
}

void group_norm_kernel(Call& call) {
  const auto channels = call.arg<int64_t>("C");
  const int64_t members = channels / call.arg<int64_t>("group");
  differentiate_planes({call, "mean", "rstd", channels}, call.arg<Tensor>("input"), channels, call.arg<int64_t>("HxW"),
                       members, [&](int64_t group, int64_t member) { return group * members + member; });
}

int64_t pixels_of(const Tensor& input) { return product(Sizes(input.shape()).drop_front(2)).value(); }

void batch_norm_kernel(Call& call, const Value& /*grad*/, const Tensor& input) {
  const int64_t channels = input.size(1).value();
  differentiate_planes({call, "save_mean", "save_invstd", channels}, input, channels, pixels_of(input),
                       input.size(0).value(),
                       [&](int64_t channel, int64_t sample) { return sample * channels + channel; });
}

bool wants_input_gradient(const Call& call) { return works_in_float32(call) && !call.results[0].is_none(); }

bool has_means(const Call& call) { return wants_input_gradient(call) && !call.named("mean").is_none(); }

/// The rule is quicker on short planes, and it broadcasts a statistic that has one element.
bool trains_on_planes(const Call& call) {
  constexpr int64_t kShortestPlane = 16;
  const auto input = call.arg<Tensor>("input");
  const auto is_by_channel = [&](std::string_view name) {
    return call.named(name).is_none() || same(call.named(name).tensor().numel(), input.size(1));
  };
  return wants_input_gradient(call) && call.arg<bool>("train") && pixels_of(input) >= kShortestPlane &&
         llvm::all_of(std::array{"weight", "save_mean", "save_invstd"}, is_by_channel);
}

}  // namespace

void add_norm_gradients(AddKernel add) {
  add("native_layer_norm_backward", {.run = layer_norm_kernel, .accepts = has_means});
  add("native_group_norm_backward", {.run = group_norm_kernel, .accepts = has_means});
  add("native_batch_norm_backward", {.run = batch_norm_kernel, .accepts = trains_on_planes});
}

}  // namespace primref::cpu
