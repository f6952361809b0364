#include <primref/conform/compare.h>
#include <primref/conform/report.h>
#include <primref/conform/shrink.h>
#include <primref/io/graph_io.h>
#include <primref/io/safetensors.h>

#include "backend_spec.h"
#include "progress.h"

namespace primref::cli {
namespace {

/// The first node that fails ends the run.
struct Departure {
  const Node* node;
  Cause cause;
};

/// A call's tolerance follows its first floating result, and a program has one for each.
void set_tolerance(Case& test, const Options& options) {
  for (ExpectedOutput& output : llvm::reverse(test.outputs)) {
    const Tolerance usual = Tolerance::for_models(output.values.dtype());
    const Tolerance own{options.rtol.value_or(usual.rtol), options.atol.value_or(usual.atol)};
    if (test.call.program) {
      output.tolerance = own;
    } else if (!is_exact(output.values.dtype())) {
      std::tie(test.rtol, test.atol) = std::tie(own.rtol, own.atol);
    }
  }
}

void save(Cause& cause, std::string_view what, const Options& options, const Settings& settings) {
  const std::string file = options.output.empty() ? "primref-diff.json" : options.output;
  cause.replay = replay_command(file, options, settings);
  save_cause(cause, file);
  fmt::print("  {}: {}\nThe {} is saved as a case:\n  {}\n", cause.check, cause.message(), what, cause.replay);
}

int report_departure(Departure& departure, const Options& options, const Settings& settings) {
  const Node& node = *departure.node;
  fmt::print("{} leaves the reference at {}\n  op: {}\n", options.backend, node, node.op->name());
  if (node.origin && !node.origin->op.empty()) fmt::print("  lowered from: {}\n", node.origin->op);
  if (node.origin && !node.origin->module.empty()) fmt::print("  module: {}\n", node.origin->module);
  save(departure.cause, "call", options, settings);
  return kCheckFailed;
}

/// The graph with its weights as ordinary inputs, and its other inputs fixed at their values.
Invocation as_program(Graph graph, const TensorMap& given) {
  SizeBindings sizes;
  for (const Input& input : graph.inputs) {
    const Size* size = input.value.size_if();
    if (size != nullptr && size->is_symbol())
      sizes.symbols[describe(*size)] = values_of<int64_t>(given.at(input.name)).front();
  }
  if (!sizes.symbols.empty()) graph = bind_sizes(graph, sizes);
  std::erase_if(graph.inputs, [](const Input& input) { return input.value.get_if<Tensor>() == nullptr; });

  std::erase_if(graph.outputs, [](const Output& output) {
    return output.value.get_if<Tensor>() == nullptr && output.value.get_if<Scalar>() == nullptr;
  });
  for (Output& output : graph.outputs) output.is_verdict = false;

  // A graph of its inputs alone gives each in its declared layout.
  Graph loader{.inputs = graph.inputs};
  Arguments arguments;
  for (Input& input : graph.inputs) {
    loader.outputs.push_back({input.name, input.value});
    if (const auto found = given.find(input.name); found != given.end()) arguments.insert(*found);
    input = {.name = input.name, .value = input.value};
  }
  const auto inputs = unpack<Tensors>(Executor(std::move(loader), reference_backend()).run(arguments));
  graph.calling_convention.clear();
  return Invocation::of(std::move(graph), inputs);
}

/// Every node is right by itself, so a failure here lies in what the backend makes of several.
Verdict::Status diff_whole(const Invocation& program, Worker& worker, const Options& options,
                           const Settings& settings) {
  Cause cause{.smallest = answer("sub-graph", program)};
  set_tolerance(cause.smallest, options);
  // The timeout is that of one call.
  const auto check = [&](const Case& test) {
    return worker.check(test, worker.timeout() * static_cast<double>(test.call.program->nodes.size() + 1));
  };
  cause.verdict = check(cause.smallest);
  if (cause.verdict.status == Verdict::Status::skipped)
    fmt::print("The whole graph was skipped: {}\n", cause.verdict.reason);
  if (cause.verdict.findings.empty()) return cause.verdict.status;
  cause.check = cause.verdict.findings.front().check;
  {
    const Progress progress("cutting the graph down", 0);
    cause.smallest = smallest_subgraph(cause.smallest, [&](const Case& test) {
      Verdict verdict = check(test);
      const bool fails = verdict.find(cause.check) != nullptr;
      if (fails) cause.verdict = std::move(verdict);
      return fails;
    });
  }
  const Graph& graph = *cause.smallest.call.program;
  fmt::print("{} leaves the reference on a sub-graph of {}\n", options.backend, counted(graph.nodes.size(), "node"));
  for (const Node& node : graph.nodes) fmt::print("  {}: {}\n", node, node.op->name());
  save(cause, "sub-graph", options, settings);
  return Verdict::Status::failed;
}

}  // namespace

int diff_command(const Options& options) {
  const std::vector<std::string> off{"strides", "aliasing", "repeatability", "output"};
  const Settings settings{options.target, false, parse_optional_checks(off), false};
  const std::unique_ptr<Worker> worker = start_worker(options, settings);
  Executor executor(read_graph_to_run(options), reference_backend());
  const auto load_inputs = [&] { return options.inputs.empty() ? TensorMap() : load_tensors(options.inputs); };

  int64_t agreed = 0;
  int64_t skipped = 0;
  try {
    Progress progress("comparing", std::ssize(executor.graph().nodes));
    executor.observer = [&](const Node& node, const Args& args) {
      if (!node.op->regions.empty()) return;  // whose nodes come one by one
      Case test = answer(node.names.empty() ? node.op->name() : node.names.front(), Invocation::of(*node.op, args));
      progress.advance();
      // The executor reports a refusal, and an uninitialised tensor has no values to compare.
      if (!test.error.empty() || node.op->leaves_values_unset) return;
      set_tolerance(test, options);
      Verdict verdict = worker->check(test, worker->timeout());
      if (!verdict.findings.empty())
        throw Departure{&node, {verdict.findings.front().check, std::move(test), std::move(verdict)}};
      ++(verdict.status == Verdict::Status::passed ? agreed : skipped);
    };
    const TensorMap inputs = load_inputs();
    executor.run({inputs.begin(), inputs.end()});
  } catch (Departure& departure) {
    return report_departure(departure, options, settings);
  }
  // The inputs are read again, since the graph may have written to them.
  const Verdict::Status whole =
      worker->takes_graphs() ? diff_whole(as_program(executor.graph(), load_inputs()), *worker, options, settings)
                             : Verdict::Status::skipped;
  if (whole == Verdict::Status::failed) return kCheckFailed;
  const bool has_passed_whole = whole == Verdict::Status::passed;
  fmt::print("{} agrees with the reference at {}{}{}\n", options.backend, counted(agreed, "node"),
             has_passed_whole ? " and on the whole graph" : "",
             skipped > 0 ? fmt::format(", and skipped {}", skipped) : "");
  return agreed > 0 || skipped == 0 || has_passed_whole ? kSuccess : kCheckFailed;
}

}  // namespace primref::cli
