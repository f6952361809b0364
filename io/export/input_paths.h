#pragma once

#include <primref/graph/graph.h>
#include <primref/io/json.h>

namespace primref {

/// Finds an input by the way to it from the arguments of `forward`, as a guard spells that: `['batch'].edges[0]`.
class InputPaths {
 public:
  /// `module` is the schema's GraphModule.
  InputPaths(const Graph& graph, const Json& module);

  /// Takes the path off the front of `rest`. An error if it leads to no input.
  Value read(llvm::StringRef& rest) const;

 private:
  /// A pytree: a leaf, or a container whose items go by position, by key or by both.
  struct Tree {
    const Tree* child(std::string_view key) const;

    std::optional<size_t> leaf;
    bool is_sequence = false;
    std::vector<std::string> keys;
    std::vector<Tree> children;
  };

  Tree read_tree(const Json& spec, const Json& module);
  std::optional<size_t> follow(llvm::StringRef& rest) const;
  std::optional<size_t> by_name(llvm::StringRef& rest) const;

  std::vector<std::pair<std::string, Value>> inputs_;
  size_t leaves_ = 0;
  Tree arguments_;
};

}  // namespace primref
