#include "planned_runs.h"

#include <primref/conform/compare.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

namespace primref::cuda {
namespace {

struct Outcome {
  /// The outputs, and then the inputs as the run has left them.
  Tensors tensors;
  std::string refusal;
};

/// `memory` has the arguments, which get the inputs' values first.
Outcome outcome_of(Executor& executor, const Tensors& inputs, const Tensors& memory) {
  Backend& backend = executor.backend();
  EagerBuilder b(backend);
  Arguments arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    copy_(b, memory[i], backend.from_host(inputs[i]));
    arguments[executor.graph().inputs[i].name] = memory[i];
  }
  Outcome outcome;
  try {
    for (const Value& output : executor.run(arguments)) outcome.tensors.push_back(backend.to_host(output.tensor()));
  } catch (const Error& error) {
    outcome.refusal = error.what();
  }
  for (const Tensor& argument : memory) outcome.tensors.push_back(backend.to_host(argument));
  return outcome;
}

Tensors memory_for(Backend& backend, const Tensors& inputs) {
  Tensors memory;
  for (const Tensor& input : inputs)
    memory.push_back(backend.allocate_for(Tensor::fresh(input.dtype(), input.shape())));
  return memory;
}

}  // namespace

Tensor whole_numbers(std::mt19937& random, DType dtype, const Ints& shape, int low, int high) {
  Tensor tensor = Tensor::on_host(dtype, to_shape(shape));
  for (int64_t i = 0; i < tensor.numel().value(); ++i)
    store(tensor.data() + i * size_of(dtype), dtype, low + static_cast<int64_t>(random() % (high - low)));
  return tensor;
}

std::vector<TracedInput> declared_like(const Tensors& inputs) {
  std::vector<TracedInput> declared;
  for (const Tensor& input : inputs)
    declared.push_back({fmt::format("x{}", declared.size()), input.dtype(), input.shape()});
  return declared;
}

CudaBackend& planning_backend(bool has_wide_offsets) {
  static CudaBackend narrow(host_machine());
  static CudaBackend wide(host_machine(kEverythingIsLarge));
  return std::getenv("PRIMREF_TEST_GPU") != nullptr ? backend() : has_wide_offsets ? wide : narrow;
}

std::vector<std::string> check_runs(Executor& planned, const Tensors& inputs) {
  Executor reference(planned.graph(), reference_backend());
  const Outcome wanted = outcome_of(reference, inputs, memory_for(reference_backend(), inputs));
  const Tensors memory = memory_for(planned.backend(), inputs);
  std::vector<std::string> steps;
  planned.profiler = [&](const Cost& cost) { steps.push_back(describe(cost)); };
  for (int run = 0; run < 5; ++run, planned.profiler = nullptr) {
    const Outcome actual = outcome_of(planned, inputs, memory);
    INFO("run " << run << " of\n" << joined(steps, "\n", std::identity()));
    REQUIRE(actual.refusal == wanted.refusal);
    for (const auto& [a, b] : llvm::zip(wanted.tensors, actual.tensors)) {
      REQUIRE(has_strides(b, a.strides()));
      REQUIRE(difference(a, b).value_or("") == "");
    }
  }
  return steps;
}

}  // namespace primref::cuda
