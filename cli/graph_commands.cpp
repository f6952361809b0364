// decompose, check and dump.
#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>

#include "commands.h"

namespace primref::cli {
namespace {

void print_counts(std::FILE* stream, std::string_view heading, const OpCounts& counts) {
  if (!counts.empty()) fmt::print(stream, "{}:\n", heading);
  for (const auto& [op, count] : counts) fmt::print(stream, "{:6}  {}\n", count, op);
}

void report_unknown_ops(const Summary& summary) {
  print_counts(stderr, "Unknown to primref, and passed through", summary.unknown);
}

void save(const Graph& graph, const Options& options) {
  for (const Path& file : save_graph(graph, options.output, !options.no_weights, options.format))
    fmt::print(stderr, "Wrote {}\n", file.string());
}

}  // namespace

int decompose_command(const Options& options) {
  const DecomposeOptions wanted{.target = load_target(options.target.empty() ? "prims" : options.target),
                                .keep = options.keep,
                                .functional = options.functional,
                                .checks = !options.no_checks};
  const Graph graph = load_graph(options.graph);
  const Graph lowered = decompose(graph, wanted);
  options.output.empty() ? fmt::print("{}", to_text(lowered)) : save(lowered, options);
  // Without a file, the graph is the result and the summary is commentary.
  std::FILE* stream = options.output.empty() ? stderr : stdout;
  const Summary summary(graph, lowered);
  fmt::print(stream, "{} became {} for {}.\n", counted(graph.nodes.size(), "node"), lowered.nodes.size(),
             wanted.target.name);
  print_counts(stream, "Rewritten", summary.rewritten);
  print_counts(stream, "Left", summary.left);
  report_unknown_ops(summary);
  return kSuccess;
}

int check_command(const Options& options) {
  const std::optional<Target> target =
      options.target.empty() ? std::nullopt : std::optional(load_target(options.target));
  const Graph graph = load_graph(options.graph);  // which has run the meta evaluator
  if (!target) {
    report_unknown_ops(Summary(graph, graph));
    for (const Output& output : graph.outputs) fmt::print("{}: {}\n", output.name, output.value);
    fmt::print("{} checked.\n", counted(graph.nodes.size(), "node"));
    return kSuccess;
  }
  const std::vector<Misfit> misfits = check(graph, *target);
  for (const auto& [node, reason, remedy] : misfits)
    fmt::print("{}: {}\n  fix: {}\n", graph.nodes[node], reason, remedy);
  fmt::print("{} checked for {}: {}.\n", counted(graph.nodes.size(), "node"), target->name,
             misfits.empty() ? "all fit" : counted(misfits.size(), "problem"));
  return misfits.empty() ? kSuccess : kCheckFailed;
}

int dump_command(const Options& options) {
  const Graph graph = load_graph(options.graph);
  options.output.empty() ? fmt::print("{}", options.format == "json" ? to_json(graph) : to_text(graph))
                         : save(graph, options);
  report_unknown_ops(Summary(graph, graph));
  return kSuccess;
}

}  // namespace primref::cli
