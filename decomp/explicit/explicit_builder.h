// A builder that restates each call in the explicit form as it is made, so that restatements can call any prim.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/value_facts.h"

namespace primref {

/// The number that a tensor is full of, if that is known.
std::optional<Scalar> constant_in(const GraphBuilder& b, const Tensor& tensor);

class ExplicitBuilder : public FactBuilder {
 public:
  ExplicitBuilder(const Registry& ops, const Target& target) : FactBuilder(ops), target(target) {}

  /// The caller must keep the call's indices in range.
  Results call(const Op& op, Args args) override { return restate(node_for(op, std::move(args)), true); }
  /// Adds a call that is explicit already.
  Results emit(const Op& op, Args args);
  Tensor emit_one(const Op& op, Args args) { return emit(op, std::move(args)).front().tensor(); }

  /// A contiguous copy.
  Tensor packed(const Tensor& tensor);
  /// The tensor with each dim of `shape`, by a view and an `expand` at equal rank.
  Tensor stretched(const Tensor& tensor, Sizes shape);
  /// int32 if that holds every position below `size`.
  DType position_dtype(const Size& size) const;
  bool keeps_asserts() const { return target.asserts == Asserts::keep; }

  const Target& target;

 protected:
  Results restate(Node node, bool in_range);

 private:
  void assert_conditions(const Call& call);

  /// The node being restated. Its replacement inherits `in_range`, `may_overflow`, the range check and the results'
  /// symbols.
  const Node* original_ = nullptr;
};

}  // namespace primref
