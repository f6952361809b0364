#include <primref/graph/regions.h>

#include "formats.h"
#include "json/graph_sizes.h"

namespace primref {
namespace {

std::string declaration(std::string_view name, const Value& value) {
  const auto* tensor = value.get_if<Tensor>();
  const bool is_plain = tensor == nullptr || is_contiguous(*tensor);
  return fmt::format("{}: {}{}", name, value, is_plain ? "" : fmt::format(" strides {}", tensor->strides()));
}

/// Leaves out arguments that have their default value, and names those that follow one.
std::string call_text(const Node& node, const Names& names) {
  std::vector<std::string> parts;
  bool needs_names = false;
  for (size_t i = 0; i < node.args.size(); ++i) {
    const Parameter& parameter = node.op->signature.parameters[i];
    const std::string text =
        describe(node.args[i], [&](const Tensor& tensor) { return std::string(names.of(tensor)); });
    const bool is_default = parameter.default_value && text == describe(*parameter.default_value);
    needs_names =
        needs_names || is_default || parameter.is_keyword_only ||
        (parameter.default_value && node.args[i].get_if<Scalar>() && parameter.type == Parameter::Type::boolean);
    if (!is_default) parts.push_back(needs_names ? parameter.name + "=" + text : text);
  }
  return fmt::format("{}({})", short_name(*node.op), joined(parts));
}

std::string origin_text(const Node& node) {
  if (!node.origin) return "";
  std::vector<std::string> parts{node.origin->op, node.origin->module, node.origin->source};
  std::erase(parts, "");
  return joined(parts);
}

std::string_view remark_on(const Node& node) {
  if (!node.op->is_known()) return "  # unknown op";
  if (node.on_host) return "  # on the host";
  return node.may_overflow && !node.op->is_assert() ? "  # may overflow" : "";
}

void append_graph(std::string& text, const Graph& graph, const std::string& indent) {
  const Names names(graph);
  const auto name = [&](const Tensor& tensor) { return std::string(names.of(tensor)); };
  for (const Size& symbol : symbols_of(graph)) {
    const auto [low, high] = symbol.range();
    text += fmt::format("{}symbol {}: {}..{}\n", indent, symbol, low == INT64_MIN ? "" : describe(Size(low)),
                        high == INT64_MAX ? "" : describe(Size(high)));
  }
  for (const Size& part : long_sizes_of(graph))
    text += fmt::format("{}size {} = {}\n", indent, part, part.definition());
  for (const Input& input : graph.inputs)
    text += fmt::format("{}{} {}{}\n", indent, input.role, declaration(input.name, input.value),
                        input.host ? "  # from " + declaration("the host", input.host) : "");
  std::string last_origin;
  for (const Node& node : graph.nodes) {
    const std::string origin = origin_text(node);
    if (origin != std::exchange(last_origin, origin) && !origin.empty())
      text += fmt::format("{}  # {}\n", indent, origin);
    const std::string results = joined(iota(std::ssize(node.results)), ", ",
                                       [&](int64_t i) { return declaration(node.names[i], node.results[i]); });
    text += fmt::format("{}  {}{}{}{}\n", indent, results, results.empty() ? "" : " = ", call_text(node, names),
                        remark_on(node));
    for_each_region(node, [&](size_t position, const Region*, const Graph& region) {
      text += fmt::format("{}    {}:\n", indent, region_name(*node.op, position));
      append_graph(text, region, indent + "      ");
    });
  }
  for (const Mutation& mutation : graph.mutations)
    text += fmt::format("{}write {} to {}\n", indent, name(mutation.value), name(mutation.input));
  text += fmt::format("{}return {}\n", indent, joined(graph.outputs, ", ", [&](const Output& output) {
                        return describe(output.value, name) +
                               (output.host_dtype ? fmt::format(" as {}", *output.host_dtype) : "");
                      }));
}

}  // namespace

std::string_view short_name(const Op& op) {
  llvm::StringRef name = op.name();
  name.consume_front("aten.");
  name.consume_back(".default");
  return name;
}

std::string to_text(const Graph& graph) {
  std::string text;
  append_graph(text, graph, "");
  return text;
}

}  // namespace primref
