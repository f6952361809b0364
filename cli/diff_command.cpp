#include <primref/conform/compare.h>
#include <primref/conform/report.h>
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

/// A tolerance follows the first floating result.
void set_tolerance(Case& test, const Options& options) {
  for (const ExpectedOutput& output : llvm::reverse(test.outputs)) {
    if (is_exact(output.values.dtype())) continue;
    const Tolerance usual = Tolerance::for_models(output.values.dtype());
    test.rtol = options.rtol.value_or(usual.rtol);
    test.atol = options.atol.value_or(usual.atol);
  }
}

int report_departure(Departure& departure, const Options& options, const Settings& settings) {
  const Node& node = *departure.node;
  Cause& cause = departure.cause;
  const std::string file = options.output.empty() ? "primref-diff.json" : options.output;
  cause.replay = replay_command(file, options, settings);
  write_file(file, cause_file_text(cause));
  fmt::print("{} leaves the reference at {}\n  op: {}\n", options.backend, node, node.op->name());
  if (node.origin && !node.origin->op.empty()) fmt::print("  lowered from: {}\n", node.origin->op);
  if (node.origin && !node.origin->module.empty()) fmt::print("  module: {}\n", node.origin->module);
  fmt::print("  {}: {}\nThe call is saved as a case:\n  {}\n", cause.check, cause.message(), cause.replay);
  return kCheckFailed;
}

}  // namespace

int diff_command(const Options& options) {
  const std::vector<std::string> off{"strides", "aliasing", "repeatability", "output"};
  const Settings settings{options.target, false, parse_optional_checks(off), false};
  const std::unique_ptr<Worker> worker = start_worker(options, settings);
  Executor executor(read_graph_to_run(options), reference_backend());
  const TensorMap inputs = options.inputs.empty() ? TensorMap() : load_tensors(options.inputs);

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
    executor.run({inputs.begin(), inputs.end()});
  } catch (Departure& departure) {
    return report_departure(departure, options, settings);
  }
  fmt::print("{} agrees with the reference at {}{}\n", options.backend, counted(agreed, "node"),
             skipped > 0 ? fmt::format(", and skipped {}", skipped) : "");
  return agreed > 0 || skipped == 0 ? kSuccess : kCheckFailed;
}

}  // namespace primref::cli
