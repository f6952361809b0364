// A convolution that applies the nodes after it gives what those nodes give one by one.
#include "chain_runs.h"

namespace primref::cpu::testing {
namespace {

using enum DType;
using Kernels = std::vector<std::string>;

struct Geometry {
  Ints input;
  Ints weight;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
};

/// The inputs of a residual block, by position.
enum Operand : uint8_t { kImage, kFilters, kScale, kShift, kMean, kVariance, kResidual };

Tensors operands_for(const Geometry& g, DType dtype) {
  Inputs in;
  const Ints channels{g.weight[0]};
  Ints result{g.input[0], g.weight[0]};
  for (size_t i = 2; i < g.input.size(); ++i)
    result.push_back((g.input[i] + 2 * g.padding - g.weight[i]) / g.stride + 1);
  const Tensor variance = add(in.b, in.b("abs", {in.fractions(dtype, channels)}), 0.5);
  return {in.fractions(dtype, g.input),    in.fractions(dtype, g.weight), in.fractions(dtype, channels),
          in.fractions(dtype, channels),   in.fractions(dtype, channels), variance,
          in.special_values(dtype, result)};
}

Array convolved(In x, const Geometry& g) {
  return x[kImage].call(fmt::format("conv{}d", g.input.size() - 2),
                        {x[kFilters], x[kShift], Ints{g.stride}, Ints{g.padding}, Ints{1}, g.groups});
}

Array normed(const Array& sums, In x, bool training = false) {
  return sums.call("batch_norm", {x[kScale], x[kShift], x[kMean], x[kVariance], training, 0.1, 1e-5, false});
}

/// Returns the nodes that have run together.
Kernels check(const Tensors& inputs, Body body) {
  std::vector<TracedInput> declared;
  for (const Tensor& input : inputs)
    declared.push_back({fmt::format("x{}", declared.size()), input.dtype(), input.shape()});
  const Graph graph = traced(declared, body);
  const Outcome expected = outcome_of(graph, reference_backend(), inputs);
  Outcome alone;
  in_each_setting([&](Builder&) {
    const Outcome actual = outcome_of(graph, backend(), inputs, {});
    if (num_threads() == 1) alone = actual;
    num_threads() == 1 ? compare(expected, actual, inputs[0].dtype() == bfloat16 ? 0.1 : 1e-3)
                       : compare(alone, actual, 0);
  });
  return alone.chains;
}

}  // namespace

TEST_CASE("cpu: a convolution applies a norm, a residual and a clamp in each of its methods", "[cpu]") {
  const Geometry g =
      GENERATE(Geometry{{2, 5, 9, 11}, {7, 5, 3, 3}, 1, 1},       // with gaps
               Geometry{{1, 6, 9, 11}, {50, 3, 1, 1}, 1, 0, 2},   // without
               Geometry{{2, 9, 13, 21}, {18, 1, 3, 3}, 2, 1, 9},  // depthwise
               Geometry{{1, 8, 4, 5, 6}, {8, 1, 3, 2, 3}, 1, 1, 8}, Geometry{{1, 8, 70}, {8, 1, 5}, 1, 2, 8},
               Geometry{{3, 2, 9, 9}, {5, 2, 8, 8}});  // by patches
  for (const DType dtype : {float32, float64}) {
    const Kernels kernels = check(operands_for(g, dtype), [&](In x) {
      return normed(convolved(x, g), x).call("add_.Tensor", {x[kResidual]}).call("hardtanh_", {-0.5, 0.75});
    });
    CHECK(kernels == Kernels{fmt::format("conv{}d batch_norm add hardtanh", g.input.size() - 2)});
  }
}

TEST_CASE("cpu: a convolution takes over only the nodes that nothing else can tell apart", "[cpu]") {
  const Geometry g{{2, 3, 6, 7}, {4, 3, 3, 3}, 1, 1};
  const Tensors inputs = operands_for(g, float32);
  const auto after = [&](llvm::function_ref<Array(const Array&, In)> rest) {
    return check(inputs, [&](In x) { return rest(convolved(x, g), x); });
  };
  const auto plus = [](const Array& x, const Array& y) { return x.call("add.Tensor", {y}); };
  CHECK(after([](const Array& y, In) { return y.call("relu"); }) == Kernels{"conv2d relu"});
  CHECK(after([&](const Array& y, In x) { return plus(x[kResidual], y); }) == Kernels{"conv2d add"});
  CHECK(after([](const Array& y, In x) { return normed(y.call("relu"), x); }) == Kernels{"conv2d relu"});
  CHECK(after([&](const Array& y, In) { return plus(y.call("relu"), y); }).empty());
  CHECK(after([&](const Array& y, In) { return plus(y, y); }).empty());
  CHECK(after([](const Array& y, In x) { return x[kResidual].call("add_.Tensor", {y}); }).empty());
  CHECK(after([](const Array& y, In x) { return y.call("add.Tensor", {x[kResidual], 2}); }).empty());
  CHECK(after([](const Array& y, In x) { return normed(y, x, true); }).empty());
  CHECK(after([](const Array& y, In) { return y.call("hardtanh", {NAN, 1}); }).empty());
  CHECK(check(operands_for(g, bfloat16), [&](In x) { return convolved(x, g).call("relu"); }).empty());
}

}  // namespace primref::cpu::testing
