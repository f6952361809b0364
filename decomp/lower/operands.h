// The operands of an elementwise call as tensors of one dtype.
#pragma once

#include <primref/decomp/target.h>
#include <primref/graph/builder.h>

namespace primref {

/// `add.Tensor` for `add.Scalar`. The op itself if its operands are tensors already, or if it has no such overload.
const Op& overload_on_tensors(const Registry& ops, const Op& op);

/// Whether it is an `add` or a `sub` that scales its second operand.
bool has_alpha(const Op& op, const Args& args);
/// An elementwise op rounds its operands to a half-precision dtype. Whether this one keeps float32's precision instead.
bool stays_unrounded(const Call& call, size_t position);

/// The dtype that an elementwise call computes in.
DType computing_dtype(const Call& call);

/// A number as a 0-dim tensor, converted as an elementwise op converts it.
Tensor number_as_tensor(Builder& b, const Scalar& number, DType dtype, const Target& target);

/// The call's operands in that dtype, with `alpha` multiplied in, and a condition as bools. They may still broadcast.
Tensors uniform_operands(const Call& call, const Target& target);

/// The arguments for the overload on tensors, with these operands.
Args with_operands(const Call& call, const Tensors& operands);

/// What the call gives, in the dtype that it computes in, by overloads on tensors alone.
Tensor called_on_tensors(const Call& call, const Target& target);

}  // namespace primref
