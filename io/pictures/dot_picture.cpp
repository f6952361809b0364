#include <primref/io/pictures.h>
#include <primref/io/xml_text.h>

#include "diagram.h"

namespace primref {
namespace {

constexpr size_t kLongestLabel = 120;
/// Beyond this many boxes, Graphviz's best layout takes minutes.
constexpr size_t kLargeDiagram = 400;
/// In boxes. Graphviz crashes on routing much longer edges, so those start from a stand-in that names the value.
constexpr size_t kLongestEdge = 200;

/// Graphviz reads escapes and entities in a label, and copies control characters into XML, which has no room for them.
std::string quoted(llvm::StringRef text) {
  std::string label;
  for (size_t count = 0; !text.empty() && count < kLongestLabel; ++count) {
    const llvm::StringRef letter = take_xml_character(text);
    if (letter < " ") {
      label += kReplacementCharacter;
    } else {
      label += letter == "&" ? "&amp;" : letter == "\\" ? "\\\\" : letter == "\"" ? "\\\"" : letter;
    }
  }
  return fmt::format("\"{}{}\"", label, text.empty() ? "" : "\u2026");
}

std::string_view look_of(Diagram::Kind kind) {
  constexpr auto kLooks = std::to_array<std::string_view>({
      R"(, fillcolor="#dcfce7", color="#22a05a")",
      R"(, fillcolor="#f1f5f9", color="#cbd5e1", fontcolor="#475569")",
      "",
      R"(, fillcolor="#fef9c3", color="#ca9a04")",
      R"(, fillcolor="#fee2e2", color="#dc2626")",
      R"(, fillcolor="#dcfce7", color="#22a05a", peripheries=2)",
  });
  return kLooks[static_cast<size_t>(kind)];
}

/// A module that is called twice gets two frames.
void append_boxes(std::string& dot, const Diagram& diagram) {
  std::vector<std::string> open;
  const auto indent = [&] { return std::string(2 + (2 * open.size()), ' '); };
  const auto close_until = [&](size_t depth) {
    while (open.size() > depth) {
      open.pop_back();
      dot += indent() + "}\n";
    }
  };
  for (size_t i = 0; i < diagram.boxes.size(); ++i) {
    const Diagram::Box& box = diagram.boxes[i];
    close_until(std::ranges::mismatch(open, box.path).in1 - open.begin());
    while (open.size() < box.path.size()) {
      const std::string& name = box.path[open.size()];
      dot += fmt::format("{0}subgraph cluster_{1}_{2} {{\n{0}  label={3}\n", indent(), i, open.size(), quoted(name));
      open.push_back(name);
    }
    dot += fmt::format("{}n{} [label={}{}]\n", indent(), i, quoted(box.title), look_of(box.kind));
  }
  close_until(0);
}

void append_edges(std::string& dot, const Diagram& diagram) {
  for (size_t i = 0; i < diagram.boxes.size(); ++i) {
    for (const size_t operand : diagram.boxes[i].operands) {
      const Diagram::Wire& wire = diagram.wires[operand];
      std::string start = fmt::format("n{}", wire.producer);
      const std::string_view look = wire.is_int32() ? R"(, color="#d9480f", fontcolor="#d9480f", penwidth=2)" : "";
      if (i - wire.producer > kLongestEdge) {
        start = fmt::format("far{}_{}", operand, i);
        dot += fmt::format("  {} [label={}, style=\"rounded,dashed\"]\n", start, quoted(wire.name));
      }
      dot += fmt::format("  {} -> n{} [label={}{}]\n", start, i, quoted(" " + describe(*wire.value)), look);
    }
  }
}

}  // namespace

std::string to_dot(const Graph& graph) {
  const Diagram diagram(graph);
  std::string dot = R"(digraph primref {
  graph [fontname="Helvetica", fontsize=11, fontcolor="#475569", labeljust=l,
         style=rounded, color="#cbd5e1", ranksep=0.25]
  node [fontname="Helvetica", fontsize=12, shape=box, style="rounded,filled",
        fillcolor="#e8efff", color="#5b7fd6", height=0.3]
  edge [fontname="Helvetica", fontsize=10, fontcolor="#475569", color="#94a3b8", arrowsize=0.6]
)";
  if (diagram.boxes.size() > kLargeDiagram) dot += "  graph [nslimit=1, mclimit=0.2]\n";
  append_boxes(dot, diagram);
  append_edges(dot, diagram);
  return dot + "}\n";
}

}  // namespace primref
