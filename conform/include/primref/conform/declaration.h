#pragma once

#include <primref/conform/checker.h>

namespace primref {

/// A backend's description of itself, in the same form for every kind of plug-in.
struct Declaration {
  static Declaration from_json(std::string_view text);

  /// Why the backend need not take a completed call, or nothing.
  std::optional<std::string> why_not(const Invocation& call) const;
  bool has_op(std::string_view overload) const { return !ops || ops->count(overload) != 0; }

  std::string name;
  /// Each overload's full name, with its dtypes. A backend without a list is asked about every call, and may skip any.
  std::optional<llvm::StringMap<DTypeSet>> ops;
  /// An empty set stands for all.
  DTypeSet dtypes;
  DTypeSet index_dtypes;
  /// If false, the backend gets contiguous copies, and neither strides nor aliasing are checked.
  bool strided = true;
  /// If false, the backend gets no small tensors whose elements lie more than 2^31 apart.
  bool huge_strides = true;
  /// After so many seconds, a call counts as a hang.
  double timeout = 10;
  CheckOptions checks{.derives_bounds = true};
  /// The target to which the backend's cases are lowered, unless the run names another.
  std::string target;
};

}  // namespace primref
