// Shows a model before and after it is lowered, runs the result, and compares that with PyTorch's outputs.
// `demo MODEL` reads MODEL.pt2, MODEL.inputs.safetensors and MODEL.outputs.safetensors.
#include <primref/core/elements.h>
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>
#include <primref/io/safetensors.h>
#include <primref/runtime/executor.h>

#include <cmath>

using namespace primref;

namespace {

bool is_close(const Tensor& actual, const Tensor& expected) {
  const auto agree = [](double a, double e) { return std::abs(a - e) <= 1e-5 + 1e-4 * std::abs(e); };
  return std::ranges::equal(values_of<double>(actual), values_of<double>(expected), agree);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string name = argc > 1 ? argv[1] : "examples/gin_int32";
  const Graph model = load_graph(name + ".pt2");
  fmt::print("# The model, as torch.export saved it\n\n{}\n", to_text(model));
  const Graph lowered = decompose(model);
  fmt::print("# The same model in primitives\n\n{}\n", to_text(lowered));

  Arguments inputs;
  for (const auto& [input, tensor] : load_tensors(name + ".inputs.safetensors")) inputs[input] = tensor;
  const TensorMap expected = load_tensors(name + ".outputs.safetensors");
  const std::vector<Value> outputs = Executor(lowered, reference_backend()).run(inputs);
  bool all_match = true;
  for (const auto& [output, value] : llvm::zip(lowered.outputs, outputs)) {
    const bool matches = is_close(value.tensor(), expected.at(output.name));
    fmt::print("{}: {} {} PyTorch's\n", output.name, value, matches ? "matches" : "differs from");
    all_match = all_match && matches;
  }
  return all_match ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
