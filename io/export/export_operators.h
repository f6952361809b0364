// Python's operations on numbers, as an exported program spells them in its nodes and, through SymPy, in its metadata.
#pragma once

#include <primref/graph/value.h>
#include <primref/io/json.h>

namespace primref {

/// Reads SymPy's `srepr`: `Mul(Integer(2), Symbol('s0', integer=True))`.
Scalar parse_sympy(std::string_view text, llvm::function_ref<Size(std::string_view name)> symbol);

/// What `_operator.add`, `math.ceil` and the like give for these numbers; nothing for any other target.
std::optional<Scalar> fold_size_operator(llvm::StringRef target, const Kwargs& arguments);

/// Turns a node's symbolic bools into 0 or 1, which any tool reads, unless a bool tensor's dtype could depend on that.
/// `inputs` are the schema's NamedArguments.
void conditions_as_integers(llvm::ArrayRef<Json> inputs, Kwargs& arguments);

/// How to write one of `python_call`'s functions. A part is empty if PyTorch could not load it.
struct OperatorSpelling {
  std::string_view function;
  std::string_view target;
  std::string_view sympy;
};
OperatorSpelling spelling_of(std::string_view function, bool on_floats);

}  // namespace primref
