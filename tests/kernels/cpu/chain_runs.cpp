#include "chain_runs.h"

#include <primref/conform/compare.h>

namespace primref::cpu::testing {

Graph lowered(const Tensors& inputs, Body body, bool functional) {
  std::vector<TracedInput> declared;
  for (const Tensor& input : inputs)
    declared.push_back({fmt::format("x{}", declared.size()), input.dtype(), input.shape()});
  return decompose(traced(declared, body), {.functional = functional});
}

Outcome outcome_of(const Graph& graph, Backend& on, const Tensors& inputs, Fusion fusion) {
  EagerBuilder b(reference_backend());
  Outcome outcome;
  Executor executor(graph, on);
  executor.fusion = fusion;
  const auto run = [&] {
    outcome = {};
    Arguments arguments;
    for (size_t i = 0; i < inputs.size(); ++i)
      arguments[graph.inputs[i].name] = outcome.tensors.emplace_back(clone(b, inputs[i]));
    try {
      outcome.tensors.insert(outcome.tensors.begin(), executor.run(arguments).front().tensor());
    } catch (const Error& error) {
      outcome.error = error.what();
    }
  };
  executor.profiler = [&](const Cost& cost) {
    outcome.largest_result = std::max(outcome.largest_result, cost.result_bytes);
    outcome.largest_scratch = std::max(outcome.largest_scratch, cost.scratch_bytes);
    const auto steps =
        llvm::make_filter_range(cost.nodes, [](const Node* node) { return node->op->kind != OpKind::view; });
    if (cost.nodes.size() > 1)
      outcome.chains.push_back(joined(steps, " ", [](const Node* node) { return node->op->family(); }));
  };
  run();
  if (!outcome.chains.empty()) {
    // A second run takes its chains from the first, with other memory.
    const Outcome first = outcome;
    run();
    compare(first, outcome, 0);
    CHECK(outcome.chains == first.chains);
  }
  return outcome;
}

void compare(const Outcome& wanted, const Outcome& actual, double within) {
  REQUIRE(actual.error == wanted.error);
  for (const auto& [a, b] : llvm::zip(wanted.tensors, actual.tensors)) {
    CHECK(has_strides(b, a.strides()));
    CHECK(difference(a, b, {within, within}).value_or("") == "");
  }
}

}  // namespace primref::cpu::testing
