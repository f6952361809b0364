#include <primref/io/json.h>
#include <primref/io/known_keys.h>

#include "formats.h"

namespace primref {
namespace {

/// Files that people mistake for a graph.
void refuse_near_misses(const Path& path, std::string_view bytes) {
  constexpr std::string_view kAdvice = "export the model with torch.export.export, and save it with torch.export.save";
  if (bytes.empty()) fail(ErrorKind::value, "the file is empty");
  if (extension_of(path) == ".onnx" || bytes.front() == '\x08')
    fail(ErrorKind::value, "this looks like an ONNX model; {}", kAdvice);
  if (bytes.front() == '\x80') fail(ErrorKind::value, "this is a pickle, which primref never reads; {}", kAdvice);
  if (bytes.size() > 8 && bytes[7] == '\0' && bytes[8] == '{')
    fail(ErrorKind::value, "this is a safetensors file, which holds no graph");
}

/// The folder of the file that a symbolic link leads to. Older versions of primref left the weights beside the link, so
/// that folder is the fallback.
Path weights_folder(const Path& path, std::string_view json) {
  const Path real = through_links(path).parent_path();
  const bool is_there =
      real == path.parent_path() || std::filesystem::exists(real / JsonDocument(json).root().string_or("weights"));
  return is_there ? real : path.parent_path();
}

}  // namespace

Weights blank_weights(int64_t bytes, std::string target) {
  const auto refuse = [target = std::move(target)]() -> Storage {
    fail(ErrorKind::value,
         "the weight '{}' was exported without data, as on the meta device; export the model with its weights, or give "
         "them as arguments",
         target);
  };
  return {bytes, refuse, true};
}

Graph without_weights(Graph graph) {
  for (Input& input : graph.inputs) {
    if (has_data(input)) input.weights = nullptr;
  }
  return graph;
}

void require_within_weights(const Input& input) {
  const Tensor& tensor = input.held();
  if (tensor.bytes_needed() <= input.weights->bytes) return;
  fail(ErrorKind::value, "'{}', {} with strides {} at offset {}, needs {} bytes, but its weights have {}", input.name,
       tensor, tensor.strides(), tensor.offset(), tensor.bytes_needed(), input.weights->bytes);
}

Graph load_graph(const Path& path, const ReadOptions& options) {
  const auto file = read_file(path);
  return within(path.string(), [&] {
    const std::string_view bytes = file->getBuffer();
    if (bytes.starts_with("PK")) return read_pt2(file, options);
    refuse_near_misses(path, bytes);
    if (!options.program.empty()) fail(ErrorKind::value, "only an archive has programs to choose from");
    ReadOptions naming_file = options;
    naming_file.warn = [&](const std::string& message) {
      (options.warn ? options.warn : print_warning)(path.string() + ": " + message);
    };
    return graph_from_json(bytes, weights_folder(path, bytes), naming_file);
  });
}

}  // namespace primref
