// Each explicit prim has one record, in the file of its family: its specification, and its rules for the passes.
#pragma once

#include <primref/decomp/explicit_form.h>

#include "explicit_builder.h"
#include "padding/padding_builder.h"

namespace primref {

/// Describes what a node leaves implied. Empty if the node is explicit.
using Flaw = std::string_view;

struct PrimRules {
  /// Makes a call explicit. Its results are not empty, and its conditions and ranges have been asserted.
  Results (*restate)(ExplicitBuilder&, const Call&) = nullptr;
  /// For the verifier, which itself checks that dims, sizes and options are spelled out.
  Flaw (*flaw)(const Node&, const Target&) = nullptr;
  /// Computes a node on padded tensors, in any shapes that are at least the true shapes.
  Results (*pad)(Padded&) = nullptr;
};

struct PrimRecord {
  /// Without a specification, the op is always restated as others.
  ExplicitPrim prim;
  PrimRules rules;
  /// Other overloads that have the same restatement, with spaces between them. A copy's view needn't be named.
  llvm::StringRef covers;
};

/// Null for an op that stays as it is.
const PrimRecord* record_of(const Op& op);
bool is_explicit_prim(const Op& op);

llvm::ArrayRef<PrimRecord> elementwise_records();
llvm::ArrayRef<PrimRecord> factory_records();
llvm::ArrayRef<PrimRecord> shape_records();
llvm::ArrayRef<PrimRecord> slice_records();
llvm::ArrayRef<PrimRecord> indexing_records();
llvm::ArrayRef<PrimRecord> reduction_records();
llvm::ArrayRef<PrimRecord> product_records();
llvm::ArrayRef<PrimRecord> control_records();

/// For a call of a prim that reduces, in order.
Ints dims_reduced_by(const Call& call);

// What the families share.

inline bool is_alike(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && same(a.shape(), b.shape()); }
Flaw flaw_in_accumulation(const Node& node, const Target& target);
/// The padding rule for an op that never moves padding into the true elements, and so needs no mask.
inline Results pad_as_it_is(Padded& p) { return p.run(); }

/// A tensor for an example. Without a shape it is a vector.
Tensor example(DType dtype, const std::vector<Scalar>& values, Shape shape = {});
Tensor floats(const std::vector<Scalar>& values, Shape shape = {});
Tensor ints(const std::vector<Scalar>& values, Shape shape = {});
inline Tensor matrix() { return ints({1, 2, 3, 4, 5, 6}, {2, 3}); }

}  // namespace primref
