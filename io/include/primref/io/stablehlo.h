// Graphs as StableHLO text.
//
//   const std::string text = to_stablehlo(load_graph("model.pt2"), {.embed_weights = true});
#pragma once

#include <primref/decomp/decompose.h>
#include <primref/io/files.h>

namespace primref {

/// The explicit form with a verdict and with padded sizes, plus the ops for which StableHLO has one of its own.
Target stablehlo_target();

struct StableHloOptions {
  /// Ops that become a `stablehlo.composite`, whose body is their decomposition.
  std::vector<std::string> keep;
  /// False leaves the verdict out, for callers who guarantee their inputs.
  bool checks = true;
  /// The weights that are only read become constants, and are no arguments.
  bool embed_weights = false;
  /// Each written input is marked as the buffer of its new value.
  bool donate = false;
  /// `@main` takes a `tensor<2xui32>` last, which fixes its random draws.
  bool key = false;
  /// Of the products in float32: "default", "high" or "highest".
  std::string precision = "highest";
  /// "iree" avoids what IREE cannot compile, and "xla" writes plain StableHLO. "auto" goes by whether a shape is
  /// dynamic.
  std::string compiler = "auto";
};

/// A module whose public `@main` takes the graph's inputs, and returns its outputs, the values of its mutations and the
/// verdict. A graph that is not lowered for `stablehlo_target()` yet is lowered first.
std::string to_stablehlo(const Graph& graph, const StableHloOptions& options = {});

/// The same as a file, with one weight in memory at a time. With `with_weights`, the weights that are arguments go to a
/// safetensors file beside it. Returns the files written.
std::vector<Path> save_stablehlo(const Graph& graph, const Path& path, const StableHloOptions& options = {},
                                 bool with_weights = true);

}  // namespace primref
