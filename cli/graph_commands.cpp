// decompose, check and dump.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>
#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>
#include <primref/decomp/submodule_edges.h>
#include <primref/io/exported_program.h>
#include <primref/io/graph_io.h>
#include <primref/io/onnx.h>
#include <primref/io/pictures.h>
#include <primref/io/stablehlo.h>
#include <primref/io/weight_pieces.h>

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

std::string target_name(const Options& options) {
  if (!options.target.empty()) return options.target;
  const std::string format = output_format(options);
  return std::string(format == "mlir" ? kStableHlo : format == "onnx" ? "onnx" : "prims");
}

DecomposeOptions pass_options(const Options& options) {
  return {.target = load_target(target_name(options)),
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

OnnxOptions model_options(const Options& options) {
  OnnxOptions wanted{.profile = load_onnx_profile(target_name(options)),
                     .checks = !options.no_checks,
                     .input_names = options.input_names,
                     .output_names = options.output_names,
                     .with_weights = !options.no_weights,
                     .external_data = options.external_data};
  if (options.opset) wanted.opset = *options.opset;
  for (const llvm::StringRef text : options.dim_names) {
    const auto [place, name] = text.rsplit('=');
    const auto [port, digits] = place.rsplit(':');
    int64_t dim = 0;
    if (name.empty() || digits.getAsInteger(10, dim))
      fail(ErrorKind::value, "'{}' is not of the form INPUT:DIM=NAME", text.str());
    wanted.dim_names[port.str()][dim] = name.str();
  }
  return wanted;
}

void refuse_options_of_other_formats(const Options& options) {
  using Flags = std::initializer_list<std::pair<std::string_view, bool>>;
  const auto refuse = [&](std::string_view format, std::string_view title, Flags flags) {
    for (const auto& [flag, is_given] : flags) {
      if (is_given && output_format(options) != format)
        fail(ErrorKind::value, "{} is for {}, and the output is {}", flag, title, output_format(options));
    }
  };
  refuse("mlir", "StableHLO",
         {{"--embed-weights", options.embed_weights},
          {"--donate", options.donate},
          {"--key", options.key},
          {"--precision", options.precision.has_value()},
          {"--compiler", options.compiler.has_value()}});
  refuse("onnx", "ONNX",
         {{"--opset", options.opset.has_value()},
          {"--input-names", !options.input_names.empty()},
          {"--output-names", !options.output_names.empty()},
          {"--dim-names", !options.dim_names.empty()},
          {"--external-data", options.external_data}});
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
      const auto pieces = [&progress, weights = input.weights](ByteSink sink) {
        progress->advance(weights->bytes);
        for_each_piece(*weights, sink);
      };
      const auto whole = [&progress, weights = input.weights] {
        progress->advance(weights->bytes);
        return weights->load();
      };
      const int64_t bytes = input.weights->bytes;
      twin = std::make_shared<Weights>(format == "onnx" ? weights_in_pieces(bytes, pieces) : Weights{bytes, whole});
    }
    input.weights = twin;
  }
  progress.emplace("Writing " + format, total);
  if (format == "mlir") return save_stablehlo(graph, options.output, module_options(options), !options.no_weights);
  if (format == "onnx") return save_onnx(graph, options.output, model_options(options));
  return save_graph(graph, options.output, !options.no_weights, format);
}

/// A page shows `source` and what the pass makes of it. Every other format shows `result`.
void write(const Graph& source, Graph& result, const Options& options) {
  const std::string format = output_format(options);
  std::vector<Path> written{options.output};
  if (format == "onnx" && options.output.empty())
    fail(ErrorKind::value, "an ONNX model needs a file: add -o model.onnx");
  if (!options.output.empty() && (format == "json" || format == "pt2" || format == "mlir" || format == "onnx")) {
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
  refuse_options_of_other_formats(options);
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
