// What a picture of a graph shows, whatever its format.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// A diagram points into its graph, which must outlive the diagram.
struct Diagram {
  explicit Diagram(const Graph& graph);

  /// A value, and so every edge that carries it.
  struct Wire {
    std::string_view name;
    const Value* value;
    size_t producer;

    bool is_int32() const { return value->get_if<Tensor>() != nullptr && value->tensor().dtype() == DType::int32; }
  };

  enum class Kind : uint8_t { input, weight, op, check, unknown, output };

  struct Box {
    Kind kind;
    std::string title;
    /// The modules and embedded graphs around the box, outermost first.
    std::vector<std::string> path;
    /// Null for inputs and outputs.
    const Node* node = nullptr;
    /// A node's arguments, or what is known of an input or an output.
    std::vector<std::pair<std::string, std::string>> details;
    std::vector<size_t> operands;
    std::vector<size_t> results;
  };

  /// In the order in which they run, with each weight just ahead of its first use.
  std::vector<Box> boxes;
  std::vector<Wire> wires;
};

std::string_view describe(Diagram::Kind kind);

}  // namespace primref
