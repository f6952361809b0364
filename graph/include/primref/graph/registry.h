#pragma once

#include <llvm/ADT/StringMap.h>
#include <primref/graph/op.h>

#include <deque>

namespace primref {

/// Whether a full name such as "aten.relu.default" is in ATen's namespace.
inline bool is_in_aten(std::string_view name) { return name.starts_with("aten."); }

/// A set of ops, found by name. Their addresses never change.
class Registry {
 public:
  Registry() = default;
  /// Starts with all ops of `base`, which must outlive it: `Registry ops(&builtin_ops())`.
  explicit Registry(const Registry* base) : base_(base) {}
  Registry(const Registry&) = delete;
  Registry(Registry&&) = default;

  Op& add(Op op);

  /// By "aten.index_add.default", "aten.index_add" or "index_add". Null if there is none.
  const Op* find(std::string_view name) const;
  /// An error that suggests the nearest name if there is none.
  const Op& at(std::string_view name) const;
  /// The op of that name, or all overloads and forms of "aten.index_add" or "index_add". An error if there is none.
  std::vector<const Op*> matching(std::string_view name) const;
  /// "; did you mean ...?", or nothing.
  std::string suggest(std::string_view name) const;

  /// Those that were added to this registry itself.
  const std::deque<Op>& all() const { return ops_; }
  /// Also visits those of its base.
  void for_each(llvm::function_ref<void(const Op&)> visit) const;

 private:
  const Registry* base_ = nullptr;
  std::deque<Op> ops_;
  llvm::StringMap<const Op*> by_name_;
};

}  // namespace primref
