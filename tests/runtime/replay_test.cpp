// From its second run at the same sizes on, an executor on the CPU backend replays recorded calls of kernels.
#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/prims/random.h>

#include <map>

#include "support/environment.h"
#include "support/graphs.h"

namespace primref {
namespace {

/// Tensors of the same layouts in other memory. Floats are zeros there, so a value that a replay kept would show.
Tensors decoys_of(const Tensors& inputs) {
  std::map<const Storage*, std::shared_ptr<Storage>> copies;
  Tensors decoys;
  for (const Tensor& input : inputs) {
    const Storage& original = *input.storage();
    std::shared_ptr<Storage>& copy = copies[&original];
    if (!copy) {
      copy = std::make_shared<Storage>(Storage::on_host(original.bytes));
      is_exact(input.dtype()) ? std::copy_n(original.data.get(), original.bytes, copy->data.get())
                              : std::fill_n(copy->data.get(), original.bytes, std::byte{});
    }
    decoys.emplace_back(input.dtype(), input.shape(), input.strides(), input.offset(), copy);
  }
  return decoys;
}

std::function<Results(const Tensors&)> after_two_other_runs(const Graph& graph) {
  return [executor = std::make_shared<Executor>(graph, backend_named("cpu"))](const Tensors& inputs) {
    for (int turn = 0; turn < 2; ++turn) {
      const RandomStream stream(turn);
      error_of([&] { run_graph(*executor, decoys_of(inputs)); });
    }
    return run_graph(*executor, inputs);
  };
}

/// Returns whether the case has passed.
bool check_replayed(const Case& test, const std::optional<DecomposeOptions>& lowering) {
  const auto status = [&](auto prepare) {
    const auto subject = [&](const Invocation& call) { return run_as_graph(call, lowering, prepare); };
    return check_case(test, subject, {.derives_bounds = true});
  };
  const Verdict replayed = status(after_two_other_runs);
  if (replayed.status == Verdict::Status::passed) return true;
  // Some calls cannot be graphs, or have no one answer.
  const Verdict first = status([](const Graph& graph) -> std::function<Results(const Tensors&)> {
    return [graph](const Tensors& inputs) {
      Executor executor(graph, backend_named("cpu"));
      return run_graph(executor, inputs);
    };
  });
  INFO(test.name << ": " << replayed.reason);
  CHECK(replayed.status == first.status);
  CHECK(replayed.reason == first.reason);
  return false;
}

TEST_CASE("replays keep the meaning of random programs and calls") {
  const size_t program_count = number_from("PRIMREF_PROGRAMS", 200);
  const size_t call_count = number_from("PRIMREF_CALLS", 1500);
  size_t passed = 0;
  const ProgramGenerator programs({.seed = 21});
  for (size_t number = 0; number < program_count; ++number) {
    const auto lowering = number % 2 == 0 ? std::nullopt : std::optional(DecomposeOptions());
    passed += check_replayed(programs.generate(number), lowering) ? 1 : 0;
  }
  const Generator calls({.seed = 21});
  for (size_t number = 0; number < call_count; ++number)
    passed += check_replayed(calls.generate(number), std::nullopt) ? 1 : 0;
  CHECK(100 * passed >= 95 * (program_count + call_count));
}

TEST_CASE("a replay's outputs keep their values through later runs, and views of inputs stay views") {
  const Graph graph = trace({{"x", DType::float32, {2, 2}}}, [](llvm::ArrayRef<Array> in) {
    const Array y = in[0].call("neg");
    return std::vector{y, y.call("t"), in[0].call("t")};
  });
  Executor executor(graph, backend_named("cpu"));
  std::vector<std::vector<Value>> runs;
  for (int turn = 0; turn < 4; ++turn) {
    const Tensor x = make_tensor(DType::float32, {2, 2}, {turn, 1, 2, 3});
    const std::vector<Value>& outputs = runs.emplace_back(executor.run({{"x", x}}));
    CHECK(outputs[0].tensor().shares_storage(outputs[1].tensor()));
    CHECK(outputs[2].tensor().shares_storage(x));
  }
  for (int turn = 0; turn < 4; ++turn) CHECK(numbers(runs[turn][1]) == Numbers{-1.0 * turn, -2, -1, -3});
}

TEST_CASE("a replayed node refuses in the same words, and the next run is sound") {
  const Graph graph = traced({{"x", DType::float32, {3}}, {"at", DType::int64, {1}}}, [](llvm::ArrayRef<Array> in) {
    return in[0].call("neg").call("index_select", {0, in[1]});
  });
  const auto run_at = [](Executor& executor, int64_t at) {
    return executor.run({{"x", counting({3})}, {"at", vector_of(DType::int64, {at})}});
  };
  Executor fresh(graph, backend_named("cpu"));
  const auto expected = error_of([&] { run_at(fresh, -1); });
  CHECK_THAT(expected, mentions("outside"));
  Executor used(graph, backend_named("cpu"));
  for (const int64_t at : {0, 1, 2, 1}) {
    CHECK(numbers(run_at(used, at)[0]) == Numbers{-1.0 * static_cast<double>(at)});
    CHECK(error_of([&] { run_at(used, -1); }) == expected);
  }
}

TEST_CASE("a replayed convolution and its followers read the weights that they are given now") {
  const Graph graph = traced(
      {{"x", DType::float32, {1, 1, 1, 2}}, {"w", DType::float32, {1, 1, 1, 1}}, {"variance", DType::float32, {1}}},
      [](llvm::ArrayRef<Array> in) {
        const Array sums = in[0].call("conv2d", {in[1]});
        return sums.call("batch_norm", {{}, {}, in[2], in[2], false, 0.1, 0.0, false}).call("relu_").call("neg");
      });
  Executor executor(graph, backend_named("cpu"));
  for (const double root : {1, 2, 4, 8}) {
    const auto outputs = executor.run({{"x", make_tensor(DType::float32, {1, 1, 1, 2}, {-1, 16})},
                                       {"w", make_tensor(DType::float32, {1, 1, 1, 1}, {root})},
                                       {"variance", vector_of(DType::float32, {root * root})}});
    CHECK(numbers(outputs[0]) == Numbers{0, root - 16});
  }
}

TEST_CASE("a convolution is followed by a node that lists its result") {
  const Graph graph =
      graph_of(R"({"name":"x","dtype":"float32","shape":[1,1,2]},{"name":"w","dtype":"float32","shape":[1,1,1]})",
               R"({"op":"conv1d","args":[{"ref":"x"},{"ref":"w"}],"outputs":["c"]},
         {"op":"cat","args":[[{"ref":"c"}]],"outputs":["y"]})",
               R"("y")");
  Executor executor(graph, backend_named("cpu"));
  for (const double w : {1, 2, 3}) {
    const auto outputs = executor.run({{"x", counting({1, 1, 2})}, {"w", make_tensor(DType::float32, {1, 1, 1}, {w})}});
    CHECK(numbers(outputs[0]) == Numbers{0, w});
  }
}

TEST_CASE("a replay is not used at another size that depends on data") {
  const Graph graph = traced({{"x", DType::float32, {3}}}, [](llvm::ArrayRef<Array> in) {
    return in[0].call("nonzero").call("neg").call("flip", {Ints{0}});
  });
  Executor executor(graph, backend_named("cpu"));
  const auto result_for = [&](llvm::ArrayRef<Scalar> x) {
    return numbers(executor.run({{"x", vector_of(DType::float32, x)}})[0]);
  };
  for (int turn = 0; turn < 3; ++turn) CHECK(result_for({0, 1, 1}) == Numbers{-2, -1});
  CHECK(result_for({1, 1, 1}) == Numbers{-2, -1, 0});
  CHECK(result_for({0, 1, 0}) == Numbers{-1});
}

}  // namespace
}  // namespace primref
