// The pass as its callers see it: it completes their options, runs the pipeline, and says what does not fit.
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/refs/refs.h>

#include "passes.h"
#include "target/needs.h"

namespace primref {
namespace {

/// Constants are folded by default only for an accelerator, and only if the graph has weights to store them with. A
/// compiler that takes the explicit form does its own folding.
Folding usual_folding(const Graph& graph, const Target& target) {
  const auto has_data = [](const Input& input) { return input.weights && !input.weights->is_blank; };
  const bool is_accelerator = !target.layouts && !target.is_explicit;
  return is_accelerator && llvm::any_of(graph.inputs, has_data) ? Folding::constants : Folding::none;
}

Job job_for(const Graph& graph, const DecomposeOptions& options) {
  Job job = options;
  Target& target = job.target;
  if (target.registry == nullptr) target.registry = &ops_for(graph);
  keep_ops(target, job.keep, graph);
  if (options.functional) target.mutation = false;
  target.normalize();
  if (!options.checks) target.asserts = Asserts::drop;
  job.checks = target.asserts != Asserts::drop;
  if (!job.fold) job.fold = usual_folding(graph, target);
  return job;
}

/// The ops whose rules read a number from data, where that symbol shows only inside a nonlinear size of a result. The
/// executor cannot solve such a size for the symbol, so it has to run the rule.
llvm::DenseSet<const Op*> ops_that_hide_symbols(const Graph& graph) {
  llvm::DenseSet<const Op*> ops;
  for_each_node(graph, [&](const Node& node) {
    if (node.is_settled || !node.op->rule) return;
    llvm::StringSet<> shown;
    const auto note = [&](const Size& symbol) { shown.insert(describe(symbol)); };
    for (const Value& arg : node.args) {
      arg.for_each_symbol(note);
      arg.for_each_tensor([&](const Tensor& operand) { for_each_symbol_in(operand, note); });
    }
    for (const Value& result : node.results) {
      result.for_each_symbol(note);
      result.for_each_tensor([&](const Tensor& tensor) {
        for (const Size& size : tensor.shape()) {
          if (as_linear(size)) size.for_each_symbol(note);
        }
      });
    }
    for (const Value& result : node.results) {
      for_each_symbol_in(result, [&](const Size& symbol) {
        if (!shown.contains(describe(symbol))) ops.insert(node.op.get());
      });
    }
  });
  return ops;
}

}  // namespace

bool goes_by(const Op& unknown, std::string_view name) {
  const Signature& op = unknown.signature;
  return name == op.name || name == op.base || name == op.name_space + "." + op.base;
}

void keep_ops(Target& target, llvm::ArrayRef<std::string> names, const Graph& graph) {
  for (const std::string& name : names) {
    bool is_unknown = false;
    for_each_node(graph, [&](const Node& node) {
      if (node.op->is_known() || !goes_by(*node.op, name)) return;
      target.unknown_ops.insert(node.op->name());
      is_unknown = true;
    });
    try {
      target.add(name);
    } catch (const Error&) {
      if (!is_unknown) throw;
    }
  }
}

Folding parse_folding(std::string_view name) {
  constexpr std::array<std::string_view, 3> kNames{"none", "constants", "weights"};
  const auto* found = llvm::find(kNames, name);
  if (found == kNames.end()) fail(ErrorKind::value, "fold is '{}', but must be 'none', 'constants' or 'weights'", name);
  return static_cast<Folding>(found - kNames.begin());
}

Graph decompose(const Graph& graph, const DecomposeOptions& options) {
  const bool binds = !options.sizes.symbols.empty() || !options.sizes.shapes.empty();
  const Outcome bound = binds ? Outcome(bind_sizes(graph, options.sizes)) : std::nullopt;
  Job job = job_for(graph, options);
  const Graph& given = bound ? *bound : graph;
  const bool has_stops = !job.target.lists(aten().detach) && stops_gradients(given);
  const Outcome stopped = has_stops && job.keeps_gradient_stops ? with_lasting_stops(given, job.target) : std::nullopt;
  if (stopped) job.target.ops.insert(&aten().detach);
  const Graph& source = stopped ? *stopped : given;
  Graph result = run_pipeline(source, job);
  result.is_differentiable = graph.is_differentiable && (stopped || !has_stops);
  if (job.partial) {
    leave_misfits_to_host(result, job.target);
    return result;
  }
  refuse_unmet_needs(result, job.target, [&](llvm::ArrayRef<std::string> additions) {
    Job trial = job;
    for (const std::string& op : additions) trial.target.add(op);
    trial.target.normalize();
    return unmet_needs(run_pipeline(source, trial), trial.target);
  });
  return result;
}

Graph with_primitive_control_flow(Graph graph) {
  refuse_input_reshapes(graph);
  if (Outcome plain = without_lazy_signs(graph)) graph = std::move(*plain);
  const llvm::DenseSet<const Op*> hiding = ops_that_hide_symbols(graph);
  Outcome expanded = expand_ops(graph, [&](const Op& op) { return !op.regions.empty() || hiding.contains(&op); });
  return std::move(expanded ? *expanded : graph);
}

}  // namespace primref
