// How each tensor on a written storage comes from that storage's base.
#pragma once

#include <primref/meta/graph_builder.h>

#include <deque>

namespace primref {

/// A longer chain of views is replaced by one `as_strided`, so that a write costs a bounded number of nodes.
inline constexpr int kLongestViewChain = 16;

/// A tensor of the source graph, with the new value that stands for it.
struct Alias {
  Tensor old;
  /// Null for a base, which is all of the memory.
  Alias* parent = nullptr;
  Alias* base = nullptr;
  /// The view prim that derives this alias from its parent, and the prim's arguments. Null if the alias is reached by
  /// address from the base.
  const Op* view = nullptr;
  Args args;
  int depth = 0;

  Tensor value;
  /// For a base, the number of writes so far. For a view, the version of the base that `value` was taken from.
  int64_t version = -1;

  bool is_stale() const { return version != base->version; }
};

class AliasTree {
 public:
  explicit AliasTree(const Registry& ops) : ops_(ops) {}

  /// Null unless the tensor is tracked.
  Alias* find(const Tensor& old) const { return by_id_.lookup(old.id()); }

  Alias& add_base(const Tensor& old, Tensor value);
  /// A tensor that is known only by where it lies in the base.
  Alias& add_window(Alias& base, const Tensor& old);
  /// Follows the node's rule down to the prim views of which its results consist.
  void add_views(const Node& node);

 private:
  class Tracer;

  Alias& add_view(Alias& parent, const Tensor& old, const Op* view, const Args& args);

  const Registry& ops_;
  std::deque<Alias> aliases_;
  llvm::DenseMap<const void*, Alias*> by_id_;
  /// Keeps a rule's intermediate views alive, so that no other tensor reuses their ids.
  Tensors steps_;
};

/// `node` is a `cond` or a `while_loop` whose regions are functional, with their writes under `mutations`. Calls it so
/// that the new values of some operands follow its results. `written` has positions among the regions' inputs.
Results call_returning_operands(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> written);

}  // namespace primref
