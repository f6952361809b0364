#include "diagram.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <primref/graph/regions.h>

#include "formats.h"

namespace primref {
namespace {

using Box = Diagram::Box;
using Kind = Diagram::Kind;
using Frames = std::vector<std::string>;

constexpr int kDeepestModule = 32;

std::string_view module_of(const Node& node) { return node.origin ? std::string_view(node.origin->module) : ""; }

/// "a.b.c" within "a" is "b.c".
llvm::StringRef relative(llvm::StringRef name, llvm::StringRef module) {
  llvm::StringRef rest = name;
  return rest.consume_front(module) && (rest.empty() || rest.consume_front(".")) ? rest : name;
}

/// Adds one graph's boxes. An embedded graph has a Drawer of its own.
class Drawer {
 public:
  Drawer(Diagram& diagram, const Graph& graph, Frames path, std::string_view module)
      : diagram_(diagram), graph_(graph), names_(graph), path_(std::move(path)), module_(module) {}

  /// Returns the wires that leave the graph.
  std::vector<size_t> draw() {
    for (const Input& input : graph_.inputs) {
      const auto* tensor = input.value.get_if<Tensor>();
      input.role == Role::input || tensor == nullptr ? add_input(input, path_) : void(weights_[tensor->id()] = &input);
    }
    for (llvm::ArrayRef<Node> rest = graph_.nodes; !rest.empty();) {
      // The nodes that were lowered from one op stay together, below their weights.
      const size_t count = 1 + rest.drop_front().take_while([&](const Node& n) { return are_kin(rest[0], n); }).size();
      for (const Node& node : rest.take_front(count)) add_weights_of(node);
      for (const Node& node : rest.take_front(count)) add_node(node);
      rest = rest.drop_front(count);
    }
    Frames spare = path_;
    spare.emplace_back("other weights");
    for (const Input& input : graph_.inputs) {
      if (input.value.get_if<Tensor>() != nullptr && weights_.erase(input.value.tensor().id())) add_input(input, spare);
    }
    for (const Mutation& mutation : graph_.mutations)
      add_output(fmt::format("write to {}", names_.of(mutation.input)), mutation.value);
    Wires leaving;
    for (const Output& output : graph_.outputs) {
      is_embedded() ? collect(output.value, leaving) : add_output(output.name, output.value);
    }
    return {leaving.begin(), leaving.end()};
  }

 private:
  using Wires = llvm::SmallSetVector<size_t, 4>;

  static bool are_kin(const Node& a, const Node& b) {
    return a.origin && b.origin && !a.origin->op.empty() && a.origin == b.origin;
  }

  bool is_embedded() const { return !path_.empty(); }

  std::string text_of(const Value& value) const {
    return describe(value, [&](const Tensor& tensor) { return std::string(names_.of(tensor)); });
  }

  Frames path_of(const Node& node) const {
    llvm::SmallVector<llvm::StringRef> parts;
    relative(module_of(node), module_).split(parts, '.', kDeepestModule, /*KeepEmpty=*/false);
    Frames path = path_;
    for (const llvm::StringRef part : parts) {
      // A list of modules is never called, so "layers.0" is one frame.
      const bool is_item = path.size() > path_.size() && llvm::all_of(part, llvm::isDigit);
      is_item ? void(path.back() += "." + part.str()) : path.push_back(part.str());
    }
    return path;
  }

  void collect(const Value& value, Wires& wires) const {
    value.for_each_tensor([&](const Tensor& tensor) { wires.insert(by_tensor_.lookup(tensor.id())); });
    value.for_each_symbol([&](const Size& symbol) {
      if (const auto found = by_symbol_.find(describe(symbol)); found != by_symbol_.end()) wires.insert(found->second);
    });
  }

  /// Gives the last box a result.
  void define(std::string_view name, const Value& value) {
    const size_t wire = diagram_.wires.size();
    diagram_.wires.push_back({name, &value, diagram_.boxes.size() - 1});
    diagram_.boxes.back().results.push_back(wire);
    value.for_each_tensor([&](const Tensor& tensor) { by_tensor_[tensor.id()] = wire; });
    value.for_each_symbol([&](const Size& symbol) { by_symbol_.try_emplace(describe(symbol), wire); });
  }

  void add_input(const Input& input, Frames path, std::string_view module = "") {
    Box box{.kind = input.role == Role::input ? Kind::input : Kind::weight,
            .title = input.target.empty() ? input.name : relative(input.target, module).str(),
            .path = std::move(path),
            .details = {{"role", std::string(describe(input.role))}}};
    if (!input.target.empty()) box.details.emplace_back("target", input.target);
    diagram_.boxes.push_back(std::move(box));
    define(input.name, input.value);
  }

  void add_weights_of(const Node& node) {
    node.for_each_operand([&](const Tensor& tensor) {
      if (const Input* weight = weights_.lookup(tensor.id())) add_input(*weight, path_of(node), module_of(node));
      weights_.erase(tensor.id());
    });
  }

  void add_node(const Node& node) {
    const Op& op = *node.op;
    Box box{.kind = op.is_known() ? (op.is_assert() ? Kind::check : Kind::op) : Kind::unknown,
            .title = std::string(short_name(op)),
            .path = path_of(node),
            .node = &node};
    Wires operands;
    for (size_t i = 0; i < node.args.size(); ++i) {
      const std::string& parameter = op.signature.parameters[i].name;
      box.details.emplace_back(parameter, text_of(node.args[i]));
      collect(node.args[i], operands);
    }
    for_each_region(node, [&](size_t position, const Region*, const Graph& region) {
      Frames inner = box.path;
      inner.push_back(
          fmt::format("{} of {}", region_name(op, position), node.names.empty() ? box.title : node.names.front()));
      for (const size_t wire : Drawer(diagram_, region, std::move(inner), module_of(node)).draw())
        operands.insert(wire);
    });
    box.operands.assign(operands.begin(), operands.end());
    diagram_.boxes.push_back(std::move(box));
    for (size_t i = 0; i < node.results.size(); ++i) define(node.names[i], node.results[i]);
  }

  void add_output(std::string title, const Value& value) {
    Wires operands;
    collect(value, operands);
    diagram_.boxes.push_back({.kind = Kind::output,
                              .title = std::move(title),
                              .path = path_,
                              .details = {{"value", text_of(value)}},
                              .operands = {operands.begin(), operands.end()}});
  }

  Diagram& diagram_;
  const Graph& graph_;
  Names names_;
  Frames path_;
  std::string_view module_;
  /// The weights that have not been drawn yet.
  llvm::DenseMap<const void*, const Input*> weights_;
  llvm::DenseMap<const void*, size_t> by_tensor_;
  llvm::StringMap<size_t> by_symbol_;
};

}  // namespace

Diagram::Diagram(const Graph& graph) { Drawer(*this, graph, {}, "").draw(); }

std::string_view describe(Diagram::Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"input", "weight", "op", "check", "unknown", "output"});
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace primref
