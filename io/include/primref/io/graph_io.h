// Graphs and targets as files and as text.
//
//   const Graph model = load_graph("model.pt2");
//   save_graph(decompose(model, {.target = load_target("core-aten")}), "lowered.json");
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/graph.h>
#include <primref/io/files.h>
#include <primref/io/read_options.h>
#include <primref/refs/refs.h>

namespace primref {

/// Reads a `.pt2` archive or graph JSON, whichever the file holds, and runs the meta evaluator over it.
Graph load_graph(const Path& path, const ReadOptions& options = {});

/// The format that a file's extension names: "json", "pt2", "mlir", "onnx", "text", "dot", "svg" or "html".
std::string format_of(const Path& path);

/// In any format but "pt2" and "onnx". JSON comes without weights, and HTML shows the pass to prims.
std::string to_format(const Graph& graph, std::string_view format);

/// By default the extension picks the format. JSON's weights go to a file beside it,
/// which is named after a hash of its contents, so that a graph never meets another's weights. Returns the files
/// written.
std::vector<Path> save_graph(const Graph& graph, const Path& path, bool with_weights = true,
                             std::string_view format = "");

/// The graph without the values of any parameter, buffer or constant.
Graph without_weights(Graph graph);

/// `weights_file` is only mentioned, not written. Without one, the JSON holds the constants of up to 64 elements.
std::string to_json(const Graph& graph, std::string_view weights_file = "");
/// A weights file is looked for in `folder`.
Graph graph_from_json(std::string_view text, const Path& folder = ".", const ReadOptions& options = {});

/// One line a node, for people.
std::string to_text(const Graph& graph);

/// "prims", "core-aten", "accelerator", "explicit", "stablehlo", "onnx", "onnx-plain", "onnx-tensorrt", or the path of
/// a target file. For a target that names ops of your own, give their registry, which must outlive it.
Target load_target(const std::string& name_or_path, const Registry& ops = builtin_ops());
Target target_from_json(std::string_view text, const Registry& ops = builtin_ops());

}  // namespace primref
