// Chooses a graph's writer by the format's name, or by the file's.
#include <primref/io/onnx.h>
#include <primref/io/pictures.h>
#include <primref/io/safetensors.h>
#include <primref/io/stablehlo.h>

#include "formats.h"

namespace primref {
namespace {

/// Each storage once, under the name of its first input. The tensor has that input's shape if the input fills the
/// storage, and is flat otherwise.
std::vector<StoredTensor> stored_weights(const Graph& graph) {
  std::vector<StoredTensor> stored;
  llvm::DenseSet<const Weights*> seen;
  for (const Input& input : graph.inputs) {
    if (!has_data(input) || !seen.insert(input.weights.get()).second) continue;
    const Tensor& tensor = input.held();
    const int64_t bytes = input.weights->bytes;
    const DType dtype =
        safetensors_has(tensor.dtype()) && bytes % size_of(tensor.dtype()) == 0 ? tensor.dtype() : DType::uint8;
    const Size count = bytes / size_of(dtype);
    const bool is_whole = dtype == tensor.dtype() && is_contiguous(tensor) && same(tensor.numel(), count);
    stored.push_back({input.name, Tensor::fresh(dtype, is_whole ? tensor.shape() : Shape{count}), input.weights->load});
  }
  return stored;
}

std::vector<Path> save_json(const Graph& graph, const Path& path) {
  return save_beside_weights(path, stored_weights(graph),
                             [&](OutputFile& file, std::string_view weights) { file.write(to_json(graph, weights)); });
}

}  // namespace

std::string format_of(const Path& path) {
  const std::string extension = extension_of(path);
  if (extension == ".txt") return "text";
  if (llvm::is_contained(std::array{".json", ".pt2", ".dot", ".svg", ".html", ".mlir", ".onnx"}, extension))
    return extension.substr(1);
  fail(ErrorKind::value,
       "cannot tell the format of {}: the name must end in .json, .pt2, .mlir, .onnx, .txt, .dot, .svg or .html",
       path.string());
}

std::string to_format(const Graph& graph, std::string_view format) {
  if (format == "text") return to_text(graph);
  if (format == "json") return to_json(graph);
  if (format == "mlir") return to_stablehlo(graph);
  if (format == "dot") return to_dot(graph);
  if (format == "svg") return to_svg(graph);
  if (format == "html") return to_html(graph);
  fail(ErrorKind::value, "'{}' is not a format for a graph as text: text, json, mlir, dot, svg and html are", format);
}

std::vector<Path> save_graph(const Graph& graph, const Path& path, bool with_weights, std::string_view format) {
  const std::string chosen = format.empty() ? format_of(path) : std::string(format);
  if (chosen == "json") return with_weights ? save_json(graph, path) : save_json(without_weights(graph), path);
  if (chosen == "mlir") return save_stablehlo(graph, path, {}, with_weights);
  if (chosen == "onnx") return save_onnx(graph, path, {.with_weights = with_weights});
  if (chosen == "pt2" && !with_weights) fail(ErrorKind::value, "a .pt2 archive cannot be written without its weights");
  chosen == "pt2" ? write_pt2(with_host_conversions(graph), path) : write_file(path, to_format(graph, chosen));
  return {path};
}

}  // namespace primref
