#include <fmt/format.h>
#include <primref/io/files.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "commands.h"

namespace primref::cli {
namespace {

volatile std::sig_atomic_t defers_signals = 0;
volatile std::sig_atomic_t noted_signal = 0;

/// An interrupted command leaves no part of a file. A signal that the caller ignores stays ignored.
void clean_up_on_signals() {
  const auto handler = +[](int number) {
    if (defers_signals != 0 && noted_signal == 0 && (number == SIGINT || number == SIGTERM)) {
      noted_signal = number;
      return;
    }
    remove_unfinished_files();
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

int dispatch(int argc, char** argv) {
  Options options;
  int (*chosen)(const Options&) = nullptr;
  CLI::App app("Rewrites PyTorch's ATen ops into a few primitives, and tests backends against eager PyTorch.",
               "primref");
  app.set_version_flag("--version", "primref " PRIMREF_VERSION);
  app.require_subcommand(1);
  app.footer("Exit status: 0 success, 1 a check or a comparison failed, 2 bad input or usage.");

  const auto command = [&](const char* name, const char* what, const char* example, int (*run)(const Options&)) {
    return app.add_subcommand(name, what)
        ->footer(fmt::format("Example:\n  primref {} {}", name, example))
        ->callback([&chosen, run] { chosen = run; });
  };
  const auto add_graph = [&](CLI::App* sub) {
    sub->add_option("GRAPH", options.graph, "A .pt2 archive or a graph JSON file")->required();
    sub->add_option("--program", options.program, "Which of an archive's programs to take, by its name");
    sub->add_option("--schema", options.schemas,
                    "What a custom op writes and aliases, as 'mylib::swirl(Tensor x) -> Tensor'")
        ->allow_extra_args(false);
  };
  const auto add_output = [&](CLI::App* sub) {
    sub->add_option("-o,--output", options.output,
                    "A .json, .pt2, .mlir, .onnx, .txt, .dot, .svg or .html file; standard output if left out");
    sub->add_option("--format", options.format, "By default -o's extension, or text. svg needs Graphviz")
        ->check(CLI::IsMember({"json", "mlir", "onnx", "text", "dot", "svg", "html"}));
    sub->add_flag("--no-weights", options.no_weights,
                  "Write the JSON, the module or the model alone, without the values of any weight or constant");
  };
  const auto add_inputs = [&](CLI::App* sub) {
    sub->add_option("--inputs", options.inputs, "A safetensors file, keyed by the graph's input names");
  };
  const auto add_tolerances = [&](CLI::App* sub) {
    sub->add_option("--rtol", options.rtol, "Relative tolerance (float32: 1e-4)")->check(CLI::NonNegativeNumber);
    sub->add_option("--atol", options.atol, "Absolute tolerance (float32: 1e-5)")->check(CLI::NonNegativeNumber);
  };
  const auto add_list = [](CLI::App* sub, const char* name, std::vector<std::string>& items, const std::string& what) {
    sub->add_option(name, items, what + ", separated by commas")->delimiter(',')->allow_extra_args(false);
  };
  const auto add_reading = [&](CLI::App* sub) {
    add_list(sub, "--input-shape", options.input_shapes, "Bind the sizes of inputs, as NAME=2x16");
    add_list(sub, "--size", options.sizes, "Bind symbolic sizes, as SYMBOL=N");
  };
  const auto add_tested_backend = [&](CLI::App* sub) {
    sub->add_option(
        "--backend", options.backend,
        "cpu (the default), cuda, cuda-emulated, reference, meta or decomposed; torch:DEVICE; a shared library; "
        "run:COMMAND; or python:MODULE:OBJECT");
    add_list(sub, "--import", options.imports, "Python modules or files to import first, such as a device's");
    sub->add_option("--python", options.python, "The interpreter for a backend in Python");
    sub->add_option("--target", options.target, "Lower each call first, for a target's name or file");
    sub->add_option("--timeout", options.timeout, "Seconds after which a call counts as a hang (10)")
        ->check(CLI::PositiveNumber);
  };

  CLI::App* sub = command("decompose", "Lower a graph until it fits a target", "model.pt2 --to prims -o lowered.json",
                          decompose_command);
  add_graph(sub);
  sub->add_option(
      "--to", options.target,
      "'prims' (the default), 'core-aten', 'accelerator', 'explicit', 'stablehlo', 'onnx' or a target file");
  add_list(sub, "--keep", options.keep, "Ops to leave as they are, or in StableHLO to make composites of");
  sub->add_flag("--embed-weights", options.embed_weights,
                "In StableHLO, make constants of the weights that are only read");
  sub->add_flag("--donate", options.donate, "In StableHLO, mark each written input as the buffer of its new value");
  sub->add_flag("--key", options.key, "In StableHLO, take a last argument that fixes the random draws");
  sub->add_option("--precision", options.precision,
                  "In StableHLO, of float32 products: default, high or highest (the default)");
  sub->add_option("--compiler", options.compiler,
                  "In StableHLO: xla, iree, or auto (the default), which is IREE if a shape is dynamic");
  sub->add_option("--opset", options.opset, "In ONNX: from 18 to 23 (20)");
  add_list(sub, "--input-names", options.input_names, "In ONNX, new names for the first inputs");
  add_list(sub, "--output-names", options.output_names, "In ONNX, new names for the first outputs");
  add_list(sub, "--dim-names", options.dim_names, "In ONNX, names for dynamic dims, each as INPUT:DIM=NAME");
  sub->add_flag("--external-data", options.external_data, "In ONNX, put the weights beside the model even under 2 GB");
  sub->add_flag("--functional", options.functional, "Leave no in-place node");
  sub->add_flag("--no-checks", options.no_checks, "Drop every assert; you guarantee the inputs");
  sub->add_option("--fold", options.fold,
                  "What to compute once and store: none, constants, or weights, which also merges batch norms");
  sub->add_flag("--partial", options.partial,
                "Write the graph even if some nodes don't fit, and mark those for the host");
  add_reading(sub);
  add_output(sub);

  sub = command("check", "Infer every shape and dtype without data, and see what a target won't take",
                "model.pt2 --target targets/int32_only.json", check_command);
  add_graph(sub);
  sub->add_option("--target", options.target,
                  "'prims', 'core-aten', 'accelerator', 'explicit', 'stablehlo', 'onnx' or a target file");
  add_reading(sub);

  sub = command("run", "Execute a graph", "lowered.json --inputs inputs.safetensors --expect outputs.safetensors",
                run_command);
  add_graph(sub);
  add_inputs(sub);
  sub->add_option("--backend", options.backend, "reference, cpu (the default), cuda or cuda-emulated");
  sub->add_flag("--host-fallback", options.host_fallback, "With cuda, run the ops that have no kernel on the host");
  sub->add_flag("--no-fusion", options.no_fusion, "Run each node by itself, and store all its results");
  sub->add_flag("--profile", options.profile, "Print the time and memory of each chain, and of the other ops");
  sub->add_option("--seed", options.seed, "Of the graph's random draws (0)");
  sub->add_option("-o,--output", options.output, "A safetensors file for the outputs");
  sub->add_option("--expect", options.expect, "A safetensors file to compare the outputs with");
  add_tolerances(sub);

  sub = command("dump", "Show a graph with its inferred metadata, as text or as a picture", "model.pt2 -o model.html",
                dump_command);
  add_graph(sub);
  sub->add_option("--to", options.target, "For html, which shows the graph before and after: decompose's target");
  add_output(sub);

  sub = command("conform", "Test a backend on recorded or generated cases",
                "--backend ./libmine.so --generate 10000 --html report.html", conform_command);
  sub->add_option("PATH", options.paths,
                  "Case files or folders; the golden set if there are none and none is generated");
  add_tested_backend(sub);
  sub->add_flag("--functional", options.functional, "Lower and functionalize each case first");
  sub->add_option("--generate", options.generate, "Generate so many calls")->check(CLI::Range(1, 100'000'000));
  sub->add_option("--programs", options.programs, "Generate so many programs of 2 to 30 ops")
      ->check(CLI::Range(1, 100'000'000));
  sub->add_option("--shapes-from", options.shapes_from,
                  "Generate the calls of this model, each once or --generate in all");
  sub->add_option("--seconds", options.seconds, "Stop after so long. Without other cases, generate calls until then")
      ->check(CLI::Range(1e-3, 1e7));
  sub->add_flag("--fail-fast", options.fail_fast, "Stop at the first new failure");
  sub->add_option("-j,--jobs", options.jobs, "Run the backend in so many processes (1)")->check(CLI::Range(1, 256));
  const CLI::Validator generates(
      [sub](const std::string&) {
        const bool draws = sub->count("--generate") + sub->count("--programs") + sub->count("--shapes-from") > 0 ||
                           (sub->count("--seconds") > 0 && sub->count("PATH") == 0);
        return draws ? "" : "it requires --generate or --programs";
      },
      "");
  sub->add_option("--seed", options.seed, "Of the generated cases (0)")->check(generates);
  sub->add_option("--max-elements", options.max_elements, "Generate no call with a larger tensor, or with huge strides")
      ->check(generates)
      ->check(CLI::Range(16, 1 << 30));
  sub->add_option("--save", options.save, "Keep the generated cases in this case file")->check(generates);
  add_list(sub, "--op", options.ops, "Only these ops");
  add_list(sub, "--dtype", options.dtypes, "Only these dtypes");
  sub->add_option("--shard", options.shard, "I/N: only the Ith of every N cases");
  add_list(sub, "--no-check", options.checks_off,
           "Switch off values, dtype, shape, strides, aliasing, inputs, guards, refusals, atomicity, support, "
           "repeatability or output");
  sub->add_flag("--no-bounds", options.no_bounds, "Allow only each case's own tolerance, and no derived bound");
  sub->add_option("--shrink", options.most_shrunk, "Shrink at most so many causes (100)")
      ->check(CLI::Range(0, 1'000'000));
  sub->add_option("--failures", options.failures, "The folder for each cause's smallest case (primref-failures)");
  sub->add_option("--known-failures", options.known_failures, "Fail only on what this file does not list");
  sub->add_option("--save-known-failures", options.save_known_failures, "Write such a file, with every failure");
  sub->add_option("--json", options.json_report, "Write a JSON report");
  sub->add_option("--junit", options.junit, "Write a JUnit XML report");
  sub->add_option("--html", options.html, "Write a report as one HTML page");
  sub->add_flag("-v,--verbose", options.verbose, "List every failed and skipped case");

  sub = command("diff", "Find the first node, or the smallest sub-graph, at which a backend leaves the reference",
                "model.pt2 --inputs inputs.safetensors --backend ./libmine.so", diff_command);
  add_graph(sub);
  add_inputs(sub);
  add_tested_backend(sub);
  add_tolerances(sub);
  sub->add_option("-o,--output", options.output, "The case file for that node or sub-graph (primref-diff.json)");

  sub = command("ops", "List the ops, or show one with its signature and its decomposition", "index_add_", ops_command);
  sub->add_option("OP", options.op, "An op or one overload");
  sub->add_flag("--markdown", options.markdown, "Print the op reference")
      ->excludes(sub->add_flag("--json", options.json, "Print JSON"));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0 || argc == 1 || !app.get_subcommands().empty() || app.remaining().empty())
      return app.exit(error) == 0 ? kSuccess : kBadInput;
    throw std::invalid_argument(fmt::format("there is no command '{}'; see primref --help", app.remaining().front()));
  }
  const int status = chosen(options);
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  if (noted_signal != 0) std::raise(noted_signal);
  return status;
}

}  // namespace

void defer_interruption() { defers_signals = 1; }
int interruption() { return noted_signal; }

}  // namespace primref::cli

int main(int argc, char** argv) {
  primref::cli::clean_up_on_signals();
  try {
    return primref::cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("primref: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "primref: %s\n", error.what());
  }
  return primref::cli::kBadInput;
}
