// Symbolic numbers as an exported program's metadata has them: SymPy expressions, and the ranges of their symbols.
#pragma once

#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

#include <map>

namespace primref {

/// The symbols of a program, under the names that PyTorch expects: s0 for one that an input binds, u0 for any other,
/// and zuf0 for a float.
class ExportSymbols {
 public:
  /// `convention` has the ranges and the example values that the program was exported with.
  ExportSymbols(const Graph& graph, const Json& convention);

  /// Adds the symbols that an embedded graph binds.
  void add(const Graph& graph);
  /// The schema's SymInt, SymBool or SymFloat.
  std::string metadata(const Scalar& number);
  std::string sym_int(const Size& size) { return metadata(size); }
  std::string range_constraints() const;
  /// Whether an input binds the symbol, so that the symbol has an example value.
  bool is_backed(const Size& symbol) const { return examples_.contains(symbol); }

 private:
  struct Symbol {
    Size size;
    std::string name;
    /// Whether it has an example value.
    bool is_backed;
  };

  std::string sympy(const Scalar& number);
  std::string sympy_call(std::string_view name, llvm::ArrayRef<Scalar> operands);
  const Symbol& stand_in(const Size& size);
  std::optional<Scalar> example_of(const Scalar& number) const;
  std::string take_name(std::string_view prefix, const std::string& own);

  Json convention_;
  llvm::StringSet<> taken_;
  int64_t next_number_ = 0;
  std::map<std::string, Symbol> symbols_;
  SizeMap examples_;
};

/// Of integers or of floats.
bool is_comparison(const Size& size);
/// PyTorch's integers and bools don't mix, so a comparison of integers that is used as a number becomes arithmetic.
Size as_arithmetic(const Size& comparison);

/// One of `python_call`'s functions, and its operands, of which a sum or a product may have many.
using Operation = std::pair<std::string_view, std::vector<Scalar>>;
/// The comparison that holds where the indicator is not 0.
Operation relation_of(const Size& indicator);

}  // namespace primref
