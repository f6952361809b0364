#include "export_guards.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/prims/asserts.h>

namespace primref {
namespace {

/// Reads "['batch'][0].size()[1]". An export names that input "batch_0".
std::optional<Size> read_source(llvm::StringRef& rest, const Graph& graph) {
  std::vector<std::string> path;
  for (; rest.consume_front("["); rest = rest.split(']').second)
    path.push_back(rest.split(']').first.trim('\'').lower());
  const auto input =
      llvm::find_if(graph.inputs, [name = joined(path, "_")](const Input& known) { return known.name == name; });
  if (input == graph.inputs.end()) return std::nullopt;
  if (const Size* size = input->value.size_if()) return *size;
  const auto* tensor = input->value.get_if<Tensor>();
  const bool is_size = rest.consume_front(".size()[");
  size_t dim = 0;
  if (tensor == nullptr || !(is_size || rest.consume_front(".stride()[")) || rest.consumeInteger(10, dim) ||
      !rest.consume_front("]") || dim >= tensor->shape().size())
    return std::nullopt;
  return is_size ? tensor->shape()[dim] : tensor->strides()[dim];
}

std::optional<Size> read_condition(llvm::StringRef rest, const Graph& graph) {
  llvm::StringMap<Size> sources;
  std::string text;
  for (size_t next = rest.find("L["); next != llvm::StringRef::npos; next = rest.find("L[")) {
    const std::string name = fmt::format("source_{}", sources.size());
    text += rest.take_front(next).str() + name;
    rest = rest.drop_front(next + 1);
    const std::optional<Size> source = read_source(rest, graph);
    if (!source) return std::nullopt;
    sources[name] = *source;
  }
  try {
    return parse_size(text + rest.str(), [&](std::string_view name) {
      if (sources.count(name) == 0) fail("'{}' is no size", name);
      return sources[name];
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void add_guard(GraphBuilder& builder, std::string_view code) {
  const std::optional<Size> holds = read_condition(code, builder.graph());
  if (holds && !holds->is_concrete())
    require(builder, *holds != 0, "the program was exported only for inputs with {}", code);
}

}  // namespace primref
