#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringSet.h>
#include <primref/graph/registry.h>

namespace primref {

/// What someone else's backend accepts. Asserts are allowed beside any set of ops.
struct Target {
  /// The prims, with any index dtype, masks, negative indices and mutation.
  static Target prims();
  /// PyTorch's Core ATen set, in functional form.
  static Target core_aten();

  /// Adds one overload, or by a name such as "aten.index_add" each overload and its in-place or functional twin.
  void add(std::string_view op);
  void remove(std::string_view op);
  bool lists(const Op& op) const;

  std::string name;
  llvm::DenseSet<const Op*> ops;
  /// Ops that the backend takes and primref doesn't know.
  llvm::StringSet<> unknown_ops;

  DTypeSet index_dtypes{DType::int32, DType::int64};
  bool masks = true;
  bool negative_indices = true;
  bool mutation = true;
  /// Whether the backend would round a float16 or bfloat16 sum at each step, so that the graph has to widen it.
  bool widen_half_sums = false;
  /// Whether `scatter_reduce` may add. Among the prims, sums are `index_put_`'s job.
  bool scatter_reduce_sums = true;
  /// Whether a functional graph may have the ops that stand for writes through views, even where they aren't listed.
  bool takes_all_view_writes = true;
};

/// The full names of the Core ATen overloads, whether or not primref defines them.
std::vector<std::string> core_aten_overloads();

/// The ops by which a functional graph writes through views.
bool stands_for_write(const Op& op);

}  // namespace primref
