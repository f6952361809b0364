// `jvp`. Each op that has an operand with a tangent is followed by the ops that compute its result's tangent:
//
//     y = sin(x)   becomes   y = sin(x); dy = mul(dx, cos(x))
//
// An op without a rule for its derivative is unsupported. At a kink, the derivative of the op's own rule could differ
// from the one that PyTorch picks.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "transform.h"

namespace primref {

class Tangents : public Transform {
 public:
  using Transform::Transform;

  /// A view of `primal` that has this tangent.
  Tensor with_tangent(const Tensor& primal, const Tensor& tangent);
  /// A view of `dual` without a tangent.
  Tensor primal_of(const Tensor& dual);
  /// The tangent of `dual`, or zeros if it has no tangent.
  Tensor tangent_of(const Tensor& dual);

  Tensor stop_gradient(const Tensor& dual) override;
  bool needs_whole(const Op& op) const override;

 private:
  bool tracks(const Tensor& tensor) const override { return tangents_.count(tensor.id()) != 0; }
  Results transform(const Op& op, Args args) override;
  Results transform_prim(const Op& op, Args args) override;

  Results by_formula(const Op& op, const Args& args);
  /// For an op that is linear in all its operands together, as moves and sums are.
  Tensor of_linear(const Op& op, Args args);
  /// For an op that is linear in each operand by itself, as products are.
  Tensor of_product(const Op& op, const Args& args);
  void write(const Tensor& target, const Tensor& source);

  /// By a tensor's id: the tensor, which is held so that the id is not reused, and the tensor's tangent.
  llvm::DenseMap<const void*, std::pair<Tensor, Tensor>> tangents_;
};

}  // namespace primref
