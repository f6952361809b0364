#include <primref/api/backends.h>
#include <primref/conform/compare.h>
#include <primref/core/elements.h>
#include <primref/core/large_unsigned.h>
#include <primref/io/graph_io.h>
#include <primref/io/safetensors.h>
#include <primref/kernels/cuda/backend.h>
#include <primref/runtime/executor.h>

#include "commands.h"
#include "profile.h"

namespace primref::cli {
namespace {

/// "1, 2, 3, ...".
std::string preview(const Tensor& tensor) {
  constexpr size_t kShown = 6;
  const Elements elements(tensor);
  std::vector<std::string> shown;
  Shape corner = tensor.shape();
  for (Size& size : corner) size = min(size, 1);
  if (!corner.empty()) corner.back() = min(tensor.shape().back(), kShown);
  for_each_position(corner, [&](Position at) {
    shown.push_back(is_floating(tensor.dtype()) ? fmt::format("{:.6g}", elements.get<double>(at))
                                                : describe_element(elements, at));
  });
  if (!same(tensor.numel(), std::ssize(shown))) shown.emplace_back("...");
  return joined(shown);
}

void refuse_other_names(const TensorMap& expected, const Graph& graph, const std::string& file) {
  std::vector<std::string_view> names;
  for (const Output& output : graph.outputs) {
    if (output.value.get_if<Tensor>() != nullptr && !output.is_verdict && !expected.contains(output.name)) {
      fail(ErrorKind::value, "{} lacks the output '{}'; it has {}", file, output.name,
           joined(llvm::make_first_range(expected)));
    }
    names.push_back(output.name);
  }
  for (const auto& [name, tensor] : expected) {
    if (!llvm::is_contained(names, name))
      fail(ErrorKind::value, "{} has '{}', but the graph's outputs are {}", file, name, joined(names));
  }
}

}  // namespace

int run_command(const Options& options) {
  if (options.host_fallback && options.backend != "cuda")
    fail(ErrorKind::value, "--host-fallback needs --backend cuda");
  Backend& backend = backend_named(options.backend);
  if (options.host_fallback) cuda::backend().options.host_fallback = &backend_named("cpu");
  Executor executor(read_graph_to_run(options), backend);
  executor.seed = options.seed;
  executor.fusion.is_on = !options.no_fusion;
  Arguments arguments;
  for (const auto& [name, tensor] : options.inputs.empty() ? TensorMap() : load_tensors(options.inputs))
    arguments[name] = backend.from_host(tensor);
  const TensorMap expected = options.expect.empty() ? TensorMap() : load_tensors(options.expect);
  if (!options.expect.empty()) refuse_other_names(expected, executor.graph(), options.expect);

  std::vector<Cost> costs;
  if (options.profile) executor.profiler = [&](const Cost& cost) { costs.push_back(cost); };
  const std::vector<Value> values = executor.run(arguments);
  if (options.profile) print_profile(costs);
  TensorMap outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = executor.graph().outputs[i].name;
    if (const auto* tensor = values[i].get_if<Tensor>()) outputs[name] = backend.to_host(*tensor);
    if (const auto* number = values[i].get_if<Scalar>())
      outputs[name] =
          make_tensor(number->category() == Category::floating ? DType::float64 : DType::int64, {}, *number);
  }
  if (!options.output.empty()) save_tensors(options.output, outputs);

  int status = kSuccess;
  for (const Output& output : executor.graph().outputs) {
    if (output.is_verdict && !Elements(outputs.at(output.name)).get<bool>({})) status = kCheckFailed;
  }
  for (const auto& [name, tensor] : outputs) {
    const auto want = expected.find(name);
    if (want == expected.end()) {
      fmt::print("{}: {} = {}\n", name, tensor, preview(tensor));
      continue;
    }
    const Tolerance usual = Tolerance::for_models(tensor.dtype());
    const auto problem =
        difference(want->second, tensor, {options.rtol.value_or(usual.rtol), options.atol.value_or(usual.atol)});
    fmt::print("{}: {} {}\n", name, tensor, problem ? "differs: " + *problem : "matches");
    if (problem) status = kCheckFailed;
  }
  return status;
}

}  // namespace primref::cli
