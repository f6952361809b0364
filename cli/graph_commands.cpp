// decompose, check and dump.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>
#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>
#include <primref/decomp/submodule_edges.h>
#include <primref/io/exported_program.h>
#include <primref/io/graph_io.h>
#include <primref/io/pictures.h>
#include <primref/io/stablehlo.h>

#include "commands.h"
#include "progress.h"

namespace primref::cli {
namespace {

constexpr std::string_view kStableHlo = "stablehlo";

void print_counts(std::FILE* stream, std::string_view heading, const OpCounts& counts) {
  if (!counts.empty()) fmt::print(stream, "{}:\n", heading);
  for (const auto& [op, count] : counts) fmt::print(stream, "{:6}  {}\n", count, op);
}

void report_unknown_ops(Summary summary) {
  for (const std::string_view op : {kSubmoduleEdge, kSubmoduleEnter, kSubmoduleLeave})
    summary.unknown.erase(std::string(op));
  if (summary.unknown.empty()) return;
  int64_t nodes = 0;
  for (const auto& [op, count] : summary.unknown) nodes += count;
  print_counts(stderr,
               fmt::format("Unknown to primref, and passed through ({} in {})", counted(summary.unknown.size(), "op"),
                           counted(nodes, "node")),
               summary.unknown);
  fmt::print(stderr,
             "To lower or run one, give it a rule: primref.define_op in Python, or a Registry in C++. See \"Ops of "
             "your own\" in docs/pass.md.\n");
}

/// From "NAME=2x16". A scalar's shape is "NAME=".
std::pair<std::string, Ints> parse_binding(llvm::StringRef text, std::string_view form) {
  const auto [name, value] = text.rsplit('=');
  Ints numbers;
  bool is_valid = !name.empty() && text.contains('=');
  for (const llvm::StringRef part : llvm::split(value, 'x'))
    is_valid = is_valid && (value.empty() || !part.getAsInteger(10, numbers.emplace_back()));
  if (!is_valid || (form.ends_with("=N") && numbers.size() != 1))
    fail(ErrorKind::value, "'{}' is not of the form {}", text.str(), form);
  return {name.str(), numbers};
}

Graph load(const Options& options) {
  SizeBindings sizes;
  for (const std::string& text : options.input_shapes) sizes.shapes.insert(parse_binding(text, "NAME=2x16"));
  for (const std::string& text : options.sizes) {
    const auto [symbol, value] = parse_binding(text, "SYMBOL=N");
    sizes.symbols[symbol] = value.front();
  }
  const Progress progress("Reading the graph");
  Graph graph = read_graph(options, extension_of(options.output) == ".pt2" && options.format.empty());
  return sizes.shapes.empty() && sizes.symbols.empty() ? graph : bind_sizes(graph, sizes);
}

/// What fits only with the host's help, or only as long as values stay small.
void report_caveats(std::FILE* stream, const Graph& graph) {
  OpCounts hosted;
  for (const Node& node : graph.nodes) {
    if (node.on_host) ++hosted[node.op->name()];
    const auto* result = node.results.empty() ? nullptr : node.results.front().get_if<Tensor>();
    if (node.may_overflow && result != nullptr && is_exact(result->dtype()))
      fmt::print(stream, "Not proved to fit in int32: {}, {}\n", node, node.op->name());
  }
  print_counts(stream, "Marked for the host", hosted);
  print_counts(stream, "In half precision, where PyTorch computes in float32", Summary(graph, graph).less_precise);
}

Graph lower_showing_progress(const Graph& graph, const DecomposeOptions& wanted) {
  const Progress progress("Lowering " + counted(graph.nodes.size(), "node"));
  return decompose(graph, wanted);
}

std::string output_format(const Options& options) {
  if (!options.format.empty()) return options.format;
  if (!options.output.empty()) return format_of(options.output);
  return options.target == kStableHlo ? "mlir" : "text";
}

DecomposeOptions pass_options(const Options& options) {
  const std::string usual(output_format(options) == "mlir" ? kStableHlo : "prims");
  return {.target = load_target(options.target.empty() ? usual : options.target),
          .keep = options.keep,
          .functional = options.functional,
          .checks = !options.no_checks,
          .partial = options.partial,
          .fold = options.fold ? std::optional(parse_folding(*options.fold)) : std::nullopt};
}

StableHloOptions module_options(const Options& options) {
  StableHloOptions wanted{options.keep, !options.no_checks, options.embed_weights, options.donate, options.key};
  if (options.precision) wanted.precision = *options.precision;
  if (options.compiler) wanted.compiler = *options.compiler;
  return wanted;
}

void refuse_module_options(const Options& options) {
  const std::string_view given = options.embed_weights ? "--embed-weights"
                                 : options.donate      ? "--donate"
                                 : options.key         ? "--key"
                                 : options.precision   ? "--precision"
                                 : options.compiler    ? "--compiler"
                                                       : "";
  if (!given.empty())
    fail(ErrorKind::value, "{} is for StableHLO, and the output is {}", given, output_format(options));
}

/// Progress is counted in the bytes of weights that have been fetched.
std::vector<Path> save_with_weights(Graph& graph, const Options& options, const std::string& format) {
  std::optional<Progress> progress;
  const llvm::SaveAndRestore<std::vector<Input>> inputs(graph.inputs);
  int64_t total = 0;
  std::map<std::shared_ptr<const Weights>, std::shared_ptr<const Weights>> watched;
  for (Input& input : graph.inputs) {
    if (!input.weights || input.weights->is_blank || options.no_weights) continue;
    auto& twin = watched[input.weights];
    if (!twin) {
      total += input.weights->bytes;
      const auto load = [&progress, weights = input.weights] {
        progress->advance(weights->bytes);
        return weights->load();
      };
      twin = std::make_shared<Weights>(Weights{input.weights->bytes, load});
    }
    input.weights = twin;
  }
  progress.emplace("Writing " + format, total);
  if (format == "mlir") return save_stablehlo(graph, options.output, module_options(options), !options.no_weights);
  return save_graph(graph, options.output, !options.no_weights, format);
}

/// A page shows `source` and what the pass makes of it. Every other format shows `result`.
void write(const Graph& source, Graph& result, const Options& options) {
  const std::string format = output_format(options);
  std::vector<Path> written{options.output};
  if (!options.output.empty() && (format == "json" || format == "pt2" || format == "mlir")) {
    written = save_with_weights(result, options, format);
  } else {
    const std::string text = [&] {
      const Progress progress("Writing " + format);
      if (format == "mlir") return to_stablehlo(result, module_options(options));
      if (format == "json" && options.no_weights) return to_json(without_weights(result));
      return format == "html" ? to_html(source, pass_options(options), Path(options.graph).filename().string())
                              : to_format(result, format);
    }();
    if (options.output.empty()) return fmt::print("{}", text);
    write_file(options.output, text);
  }
  for (const Path& file : written) fmt::print(stderr, "Wrote {}\n", file.string());
}

}  // namespace

Graph read_graph(const Options& options, bool keeps_submodules) {
  Graph graph = load_graph(
      options.graph, {.schemas = options.schemas, .program = options.program, .keeps_submodules = keeps_submodules});
  for (const std::string& guard : unchecked_guards(graph))
    fmt::print(stderr, "warning: primref cannot check the export's guard {}\n", guard);
  return graph;
}

Graph read_graph_to_run(const Options& options) {
  Graph graph = read_graph(options);
  // A tensor file has no layouts, so its tensors stand for ones that are laid out as declared.
  for (Input& input : graph.inputs) {
    if (input.layout_need < LayoutNeed::memory) input.layout_need = LayoutNeed::any;
  }
  return graph;
}

int decompose_command(const Options& options) {
  DecomposeOptions wanted = pass_options(options);
  wanted.keeps_gradient_stops = output_format(options) == "pt2";
  if (output_format(options) != "mlir") refuse_module_options(options);
  if (options.embed_weights && options.no_weights)
    fail(ErrorKind::value, "--embed-weights writes the weights, and --no-weights leaves them out; choose one");
  const Graph graph = load(options);
  Graph lowered = lower_showing_progress(graph, wanted);
  const Summary summary(graph, lowered);
  write(graph, lowered, options);
  // Without a file, the graph is the result and the summary is commentary.
  std::FILE* stream = options.output.empty() ? stderr : stdout;
  fmt::print(stream, "{} became {} for {}.\n", counted(graph.nodes.size(), "node"), lowered.nodes.size(),
             wanted.target.name);
  print_counts(stream, "Rewritten", summary.rewritten);
  print_counts(stream, "Left", summary.left);
  report_caveats(stream, lowered);
  report_unknown_ops(summary);
  return kSuccess;
}

int check_command(const Options& options) {
  const std::optional<Target> target =
      options.target.empty() ? std::nullopt : std::optional(load_target(options.target));
  const Graph graph = load(options);  // which has run the meta evaluator
  report_unknown_ops(Summary(graph, graph));
  if (!target) {
    for (const Output& output : graph.outputs) fmt::print("{}: {}\n", output.name, output.value);
    fmt::print("{} checked.\n", counted(graph.nodes.size(), "node"));
    return kSuccess;
  }
  const std::vector<Misfit> misfits = check(graph, *target);
  for (const auto& [node, reason, remedy] : misfits)
    fmt::print("{}: {}\n  fix: {}\n", graph.nodes[node], reason, remedy);
  report_caveats(stdout, graph);
  fmt::print("{} checked for {}: {}.\n", counted(graph.nodes.size(), "node"), target->name,
             misfits.empty() ? "all fit" : counted(misfits.size(), "problem"));
  return misfits.empty() ? kSuccess : kCheckFailed;
}

int dump_command(const Options& options) {
  if (!options.target.empty() && output_format(options) != "html")
    fail(ErrorKind::value, "dump takes --to only for html; to see the lowered graph alone, use decompose");
  Graph graph = load(options);
  write(graph, graph, options);
  report_unknown_ops(Summary(graph, graph));
  return kSuccess;
}

}  // namespace primref::cli
