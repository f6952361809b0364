// Sizes as an exported program has them: SymPy expressions in metadata, and nodes that compute them for arguments.
#pragma once

#include <primref/graph/graph.h>
#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

namespace primref {

/// The symbols of a program, under the names that PyTorch expects: s0 for one that an input binds, u0 for any other.
class ExportSymbols {
 public:
  /// `convention` has the ranges and the example values that the program was exported with.
  ExportSymbols(const Graph& graph, const Json& convention);

  /// Adds those that an embedded graph binds.
  void add(const Graph& graph);
  /// The schema's SymInt.
  std::string sym_int(const Size& size) const;
  std::string sympy(const Size& size) const;
  std::string range_constraints() const;

 private:
  struct Symbol {
    Size size;
    std::string name;
    std::optional<int64_t> hint;
  };

  Json convention_;
  NamePool names_;
  std::map<std::string, Symbol> symbols_;
};

/// Emits the nodes that compute sizes in one graph, each size once.
class SizeNodes {
 public:
  SizeNodes(const ExportSymbols& symbols, NamePool& names, std::vector<std::string>& nodes)
      : symbols_(symbols), names_(names), nodes_(nodes) {}

  /// Notes a value from which symbols can be read.
  void offer(const std::string& name, const Value& value);
  /// The schema's Argument.
  std::string integer(const Size& size);
  std::string condition(const Size& indicator);

  JsonObject integer_values;
  JsonObject bool_values;

 private:
  struct Source {
    std::string tensor;
    std::string_view op;
    int64_t dim;
    Size size;
  };

  std::string compute(const Size& size);
  std::string read_symbol(const Size& symbol);
  std::string emit(std::string_view target, const std::vector<std::pair<std::string_view, std::string>>& inputs,
                   const Size& result, std::string_view relation = "");

  const ExportSymbols& symbols_;
  NamePool& names_;
  std::vector<std::string>& nodes_;
  std::vector<Source> sources_;
  llvm::StringMap<std::string> computed_;
};

/// The schema's Node.
std::string export_node(std::string_view target, std::string_view inputs, std::string_view outputs,
                        std::string_view metadata, std::string_view name = "");
std::string named_argument(std::string_view name, std::string_view argument, bool is_keyword = false);

}  // namespace primref
