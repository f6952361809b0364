// Chains are planned in linear time, and a plan serves later runs.
#include <primref/conform/compare.h>

#include <ctime>

#include "chain_runs.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

constexpr int kManyNodes = 4000;

/// Time that grows with the square of the nodes would be hundreds of times that without chains.
Outcome check_planning_time(const Tensors& inputs, Body body) {
  const Graph graph = lowered(inputs, body);
  const std::clock_t start = std::clock();
  const Outcome expected = outcome_of(graph, backend(), inputs, {.is_on = false});
  const std::clock_t middle = std::clock();
  Outcome actual = outcome_of(graph, backend(), inputs);
  CHECK(std::clock() - middle < 30 * (middle - start) + CLOCKS_PER_SEC / 4);
  compare(expected, actual, 0);
  return actual;
}

Array repeated(Array x, llvm::function_ref<Array(const Array&)> step) {
  for (int i = 0; i < kManyNodes; ++i) x = step(x);
  return x;
}

TEST_CASE("cpu: planning chains takes linear time", "[cpu]") {
  Inputs in;
  // The second repeats after two rows, which is too few for a block.
  const Tensors inputs{in.whole_numbers(float32, {3, 2, 8}), in.whole_numbers(float32, {3, 1, 8})};
  SECTION("where no root's chain pays") {
    check_planning_time(
        inputs, [](In x) { return repeated(x[0], [&](const Array& y) { return y.call("add.Tensor", {x[1]}); }); });
  }
  SECTION("where only the first node spoils them") {
    const auto body = [](In x) {
      return repeated(x[0].call("add.Tensor", {x[1]}), [](const Array& y) { return y.call("neg"); });
    };
    CHECK_FALSE(check_planning_time(inputs, body).chains.empty());
  }
  SECTION("among many writes") {
    const auto body = [](In x) {
      return repeated(x[0], [&](const Array& y) {
        x[1].call("fill_.Scalar", {1});
        return y.call("neg");
      });
    };
    CHECK(check_planning_time(inputs, body).chains.size() == 1);
  }
}

TEST_CASE("cpu: a join of very many narrow parts forms no chain", "[cpu]") {
  Inputs in;
  const auto chains_with = [&](int parts) {
    const auto body = [&](In x) {
      Tensors columns;
      for (int i = 0; i < parts; ++i) columns.push_back(x[0].call("add.Scalar", {i}).value());
      const std::shared_ptr<Builder> builder(std::shared_ptr<Builder>(), &x[0].builder());
      return Array(builder, (*builder)("cat", {columns, 1})).call("amax", {Ints{1}});
    };
    const Tensors inputs{in.whole_numbers(float32, {300, 1})};
    return outcome_of(lowered(inputs, body), backend(), inputs).chains.size();
  };
  CHECK(chains_with(10) == 1);
  CHECK(chains_with(200) == 0);
}

TEST_CASE("cpu: a chain that has run takes the next run's tensors and sizes", "[cpu]") {
  Inputs in;
  const auto draw = [&] {
    return Tensors{in.whole_numbers(float32, {2, 200, 9}), in.ids(int64, {}, 2), in.whole_numbers(float32, {1, 1}),
                   in.ids(int32, {200}, 4), in.whole_numbers(float32, {4, 9})};
  };
  // Data decides where the first operand starts, and how many rows the second chain has.
  const Graph graph = lowered(draw(), [](In x) {
    const Array rows = x[0].index({x[1]}).call("mul.Tensor", {x[2]}).call("neg").call("abs");
    const Array kept = x[3].call("gt.Scalar", {0});
    return x[4].index_put_(In{x[3].index({kept})}, rows.index({kept}).call("neg").call("mul.Tensor", {x[2]}), true);
  });
  Executor executor(graph, backend());
  executor.fusion = {true, kSmallBlock};
  int chains = 0;
  executor.profiler = [&](const Cost& cost) { chains += cost.nodes.size() > 1 ? 1 : 0; };
  Tensors inputs;
  for (int run = 0; run < 6; ++run) {
    const Tensors earlier = std::exchange(inputs, draw());
    if (run % 2 == 1) inputs[3] = earlier[3];
    const Outcome expected = outcome_of(graph, reference_backend(), inputs);
    Arguments arguments;
    for (size_t i = 0; i < inputs.size(); ++i) arguments[graph.inputs[i].name] = inputs[i];
    CHECK(difference(expected.tensors.front(), executor.run(arguments).front().tensor()).value_or("") == "");
  }
  CHECK(chains == 12);
}

}  // namespace
}  // namespace primref::cpu::testing
