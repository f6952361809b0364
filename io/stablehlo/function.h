// Writes the body of one function. Its helpers pick the static or the dynamic form of an op, as the shapes need.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>

#include "syntax.h"

namespace primref::hlo {

using Ssas = llvm::SmallVector<Ssa, 2>;

/// What the functions of one module share.
struct Module {
  /// Those of the graph.
  const Registry* ops = nullptr;
  /// These become composites.
  llvm::DenseSet<const Op*> kept;
  /// The name of each composite's function, by the JSON of its call.
  llvm::StringMap<std::string> decompositions;
  std::string private_functions;
};

class Function {
 public:
  explicit Function(Module& module) : module(module) {}

  Ssa fresh(DType dtype, Sizes shape);
  /// A value for an input that is a tensor or a symbolic number.
  Ssa argument_for(const Value& input);
  /// Adds an op in MLIR's generic syntax. A name without a dialect is StableHLO's. `results` give the types.
  Ssas op(std::string_view name, llvm::ArrayRef<Ssa> operands, Ssas results, std::string_view attributes = "",
          std::string_view regions = "");
  Ssa op(std::string_view name, llvm::ArrayRef<Ssa> operands, DType dtype, Sizes shape,
         std::string_view attributes = "", std::string_view regions = "");
  /// An op whose result has the type of its last operand.
  Ssa map(std::string_view name, llvm::ArrayRef<Ssa> operands);
  /// The text of a region, whose block takes values of these types.
  std::string region(llvm::ArrayRef<Ssa> arguments, llvm::function_ref<Ssas(llvm::ArrayRef<Ssa>)> body);

  /// A 0-dim constant.
  Ssa constant(const Scalar& number, DType dtype);
  Ssa filled(const Scalar& number, DType dtype, Sizes shape);
  Ssa like(const Ssa& value, const Scalar& number) { return filled(number, value.dtype, value.shape); }
  /// `direction` is "EQ", "LT" and so on.
  Ssa compare(std::string_view direction, const Ssa& x, const Ssa& y);
  Ssa convert(const Ssa& x, DType dtype);
  Ssa reshape(const Ssa& x, Sizes shape);
  Ssa transpose(const Ssa& x, const Ints& order);
  /// Dim `i` of x becomes dim `dims[i]`. A dim of x that is not 1 must have the size of that dim.
  Ssa broadcast(const Ssa& x, Sizes shape, const Ints& dims);
  Ssa slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step = 1);
  Ssa concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim);
  Ssa iota(DType dtype, Sizes shape, int64_t dim);

  /// A number as a 0-dim tensor: float64 for a float, and else int64.
  Ssa number(const Scalar& value);
  /// Sizes as a 1-D tensor.
  Ssa vector_of(Sizes sizes);
  /// Reads the symbols from the function's arguments. With `checks`, it returns whether those fit their declarations.
  Ssas bind_symbols(llvm::ArrayRef<std::pair<Value, Ssa>> arguments, bool checks);

  /// Adds a graph's nodes, and returns its outputs and then the values of its mutations. `inputs` has an entry for
  /// each input, which counts only for a tensor.
  Ssas add_graph(const Graph& graph, llvm::ArrayRef<Ssa> inputs);
  Ssa value_of(const Tensor& tensor) const;

  std::string text;
  /// For each constant tensor of a dynamic size, by its name: its element, and how many scatters have written to it.
  llvm::StringMap<std::pair<Scalar, int64_t>> dynamic_fills;
  Module& module;

 private:
  void add_line(std::string_view line);
  Ssa computed(const Size& size);
  Ssa by_prims(const Size& size);
  Ssa output_value(const Value& value);

  llvm::DenseMap<const void*, Ssa> tensors_;
  /// Sizes and constants that the current region can see, by their text.
  llvm::StringMap<Ssa> known_;
  std::string location_;
  int64_t count_ = 0;
  size_t depth_ = 2;
};

}  // namespace primref::hlo
