#pragma once

#include <llvm/ADT/StringMap.h>
#include <primref/graph/op.h>

#include <deque>

namespace primref {

/// A set of ops, found by name. Their addresses never change.
class Registry {
 public:
  Registry() = default;
  Registry(const Registry&) = delete;
  Registry(Registry&&) = default;

  Op& add(Op op);

  /// By "aten.index_add.default", "aten.index_add" or "index_add". Null if there is none.
  const Op* find(std::string_view name) const { return by_name_.lookup(name); }
  /// An error that suggests the nearest name if there is none.
  const Op& at(std::string_view name) const;
  /// The op of that name, or all overloads and forms of "aten.index_add" or "index_add". An error if there is none.
  std::vector<const Op*> matching(std::string_view name) const;
  /// "; did you mean ...?", or nothing.
  std::string suggest(std::string_view name) const;

  const std::deque<Op>& all() const { return ops_; }

 private:
  std::deque<Op> ops_;
  llvm::StringMap<const Op*> by_name_;
};

}  // namespace primref
