// The prims of the explicit form, which `Target::explicit_form()` lowers to.
//
//   for (const ExplicitPrim& prim : explicit_prims()) fmt::print("{}: {}\n", prim.op, prim.specification);
#pragma once

#include <primref/graph/builder.h>
#include <primref/graph/graph.h>

namespace primref {

struct ExplicitPrim {
  /// The one overload that the form has.
  std::string_view op;
  /// What a backend may count on, and what it has to compute.
  std::string_view specification;
  /// The arguments of a small call. Null for control flow.
  Args (*example)();
};

llvm::ArrayRef<ExplicitPrim> explicit_prims();

/// The function and the operands of a size that is neither a number nor a symbol. The function is one of `python_call`.
std::pair<std::string_view, std::vector<Scalar>> tree_of(const Size& size);

/// Computes a symbolic number as a 0-dim tensor: float64 for a float, and else int64. `known` gives the tensor for each
/// symbol, and may give one for any other part.
Tensor computed_number(Builder& b, const Scalar& number, llvm::function_ref<Tensor(const Size& part)> known);

}  // namespace primref
