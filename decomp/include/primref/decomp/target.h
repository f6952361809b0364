// What someone else's backend accepts: its ops, its dtypes and their limits.
//
//   Target target = Target::accelerator();
//   target.add("aten.addmm");
//   target.limits["add"].max_rank = 4;
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringSet.h>
#include <primref/graph/registry.h>

#include <map>

namespace primref {

/// The calls of one op that a backend takes, where that is not all of them.
struct OpLimit {
  /// The dtypes of the op's operands, apart from indices and masks. An empty set stands for all.
  DTypeSet dtypes;
  int64_t max_rank = kMaxRank;
  /// The values that a parameter may have. A `dim` is counted from the front.
  std::map<std::string, Value::List, std::less<>> args;
  /// From this dim on, no size of a tensor may be symbolic. If there is such a dim, no number may be either.
  int64_t first_static_dim = kMaxRank;
};

enum class Asserts : uint8_t {
  keep,
  drop,
  output,  ///< As one bool, which is true if all hold.
};

/// Asserts are allowed beside any set of ops.
struct Target {
  /// The prims, with any index dtype, masks, negative indices and mutation.
  static Target prims();
  /// The same for a registry with prims of your own. Ops are looked up in it, so it must outlive the target.
  static Target prims(const Registry& ops);
  /// PyTorch's Core ATen set, in functional form.
  static Target core_aten();
  /// A chip with 32-bit integers, static shapes, no views, no mutation, and gather and scatter along one dim.
  static Target accelerator();
  /// The prims with nothing implied: no broadcasting, promotion, views, mutation, negative dims or hidden refusals.
  static Target explicit_form();

  /// Adds one overload, or by a name such as "aten.index_add" each overload and its in-place or functional twin.
  void add(std::string_view op);
  void remove(std::string_view op);
  bool lists(const Op& op) const;
  /// How a call of a listed op, with all its arguments, is beyond the op's limit; or nothing.
  std::optional<std::string> excess(const Op& op, const Args& args) const;
  bool holds(DType dtype) const { return dtypes.empty() || dtypes.contains(dtype); }
  /// The dtype to which a sum is widened. Without float32 there is none, and the op itself has to add more precisely.
  DType accumulator(DType dtype) const { return holds(DType::float32) ? primref::accumulator(dtype) : dtype; }
  /// Sets the members that follow from others: a target without layouts has no mutation, for example. The pass and
  /// `check` call it on their own copies.
  void normalize();

  std::string name;
  llvm::DenseSet<const Op*> ops;
  /// Ops that the backend takes and primref doesn't know.
  llvm::StringSet<> unknown_ops;

  /// By family.
  llvm::StringMap<OpLimit> limits;

  /// The dtypes that any value may have. An empty set stands for all. Without int64, the graph is narrowed to int32.
  DTypeSet dtypes;
  bool static_shapes = false;
  /// False leaves only contiguous values, none of which shares memory with another.
  bool layouts = true;
  Asserts asserts = Asserts::keep;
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
  /// Ops that were removed by name. The pass never emits these, not even those that every target takes by default.
  llvm::DenseSet<const Op*> excluded;
  /// Where `add` and `remove` look names up. Null stands for the built-in ops.
  const Registry* registry = nullptr;
  /// Whether the graph has to be in the explicit form.
  bool is_explicit = false;
  /// False pads each size that depends on data to its bound, as static shapes without layouts do too.
  bool data_dependent_sizes = true;
  /// The highest rank of any op's operands and results, apart from a reshape's. A limit must be at least 3, and turns
  /// `layouts` off.
  int64_t max_rank = kMaxRank;
};

/// The full names of the Core ATen overloads, whether or not primref defines them.
std::vector<std::string> core_aten_overloads();

/// The ops by which a functional graph writes through views.
bool stands_for_write(const Op& op);

}  // namespace primref
