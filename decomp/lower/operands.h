// The operands of an elementwise call as the explicit form has them. Every pass that depends on promotion asks here.
//
//   before   y = add(x: int32[3], 0.5, alpha=2)
//   after    y = add(float32(x), mul(full([], 0.5), full([], 2.0)))
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/builder.h>

namespace primref {

/// `add.Tensor` for `add.Scalar`. The op itself if its operands are tensors already, or if it has no such overload.
const Op& overload_on_tensors(const Registry& ops, const Op& op);

/// Whether it is an `add` or a `sub` that scales its second operand.
bool has_alpha(const Op& op, const Args& args);
/// Whether the call promotes a tensor or rounds a number, so that other dtypes could change it.
bool implies_conversion(const Op& op, const Args& args, const Results& results);
/// Runs a meta rule on arguments that a pass has thought of. Nothing if the op refuses them.
std::optional<Results> results_unless_refused(const Op& op, Args args, const Registry& ops);

/// The dtype that an elementwise call computes in.
DType computing_dtype(const Call& call);

/// A bool or a tensor of one element as a 0-dim bool tensor.
Tensor truth_of(Builder& b, const Value& value);
/// A number as a 0-dim tensor, converted as an elementwise op converts it.
Tensor number_as_tensor(Builder& b, const Scalar& number, DType dtype, const Target& target);

/// The call's operands in that dtype, with `alpha` multiplied in, and a condition as bools. They may still broadcast.
Tensors uniform_operands(const Call& call, const Target& target);

/// The arguments for the overload on tensors, with these operands.
Args with_operands(const Call& call, const Tensors& operands);

/// What the call gives, in the dtype that it computes in, by overloads on tensors alone.
Tensor called_on_tensors(const Call& call, const Target& target);
/// The same as a rule, whose result has the call's dtype.
Stage on_explicit_operands(const Target& target);

}  // namespace primref
