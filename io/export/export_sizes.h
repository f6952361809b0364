// The nodes with which an exported program computes the symbolic numbers in its arguments.
#pragma once

#include "export_symbols.h"

namespace primref {

/// Emits the nodes that compute sizes for one graph, each size once.
class SizeNodes {
 public:
  SizeNodes(ExportSymbols& symbols, NamePool& names, std::vector<std::string>& nodes)
      : symbols_(symbols), names_(names), nodes_(nodes) {}

  /// Notes a tensor from which sizes can be read.
  void offer(const std::string& name, const Tensor& tensor);
  // These return the schema's Argument.
  /// For a number that an input or a node of the graph gives.
  std::string define(const std::string& name, const Scalar& number);
  std::string number(const Scalar& number);
  std::string condition(const Size& indicator) { return condition(indicator, true); }
  /// For the condition of an assert.
  std::string asserted(const Size& indicator);
  /// Asserts the lower bound of an input, which the graph counts on and PyTorch does not check.
  void require_least(const Size& symbol, std::string_view input);
  /// A preserved submodule and its caller see none of each other's nodes.
  void enter_call() { callers_.push_back(std::exchange(known_, {})); }
  void leave_call() { known_ = callers_.pop_back_val(); }

  /// The metadata for the nodes that this class emits.
  std::string metadata;
  JsonObject integer_values;
  JsonObject bool_values;
  JsonObject float_values;

 private:
  struct Source {
    std::string tensor;
    std::string_view op;
    int64_t dim;
  };
  /// All by a size's text in brief.
  struct Known {
    llvm::StringMap<Source> sources;
    llvm::StringMap<std::string> computed;
    llvm::StringMap<std::string> conditions;
    /// For a symbol, a dim such as `2*n + 1`.
    llvm::StringMap<Size> derived;
  };

  std::string condition(const Size& indicator, bool is_told);
  bool is_at_hand(const Size& size) const;
  std::string computed(const Size& size);
  std::string compute(const Size& size);
  std::string compute_call(const Size& call);
  std::string read_symbol(const Size& symbol);
  std::string declare(const std::string& name, const Scalar& number);
  std::string emit(std::string_view target, llvm::ArrayRef<std::string> arguments, const Scalar& result);

  ExportSymbols& symbols_;
  NamePool& names_;
  std::vector<std::string>& nodes_;
  SizeFacts facts_;
  Known known_;
  llvm::SmallVector<Known, 0> callers_;
};

std::string float_json(double value);
/// The schema's Node.
std::string export_node(std::string_view target, std::string_view inputs, std::string_view outputs,
                        std::string_view metadata, std::string_view name = "");
std::string named_argument(std::string_view name, std::string_view argument, bool is_keyword = false);

}  // namespace primref
