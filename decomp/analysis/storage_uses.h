// Liveness by storage: when each storage is read and written, and whether the caller can see it.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Times are positions of nodes in the graph.
struct StorageUse {
  int64_t last_write = -1;
  int64_t last_read = -1;
  bool is_input = false;
  /// The storage holds an output, or a value that is written back to an input.
  bool escapes = false;
  /// A node reads the storage by address, so an equal tensor on another storage is no substitute.
  bool is_addressed = false;
  /// An unknown op may have made another storage an alias of this storage.
  bool has_hidden_aliases = false;

  bool is_visible() const { return is_input || escapes; }
  bool is_live_after(int64_t time) const { return is_visible() || last_read > time; }
  void merge(const StorageUse& other);
};

using StorageUses = llvm::DenseMap<const Storage*, StorageUse>;

StorageUses storage_uses(const Graph& graph);
/// Visits a graph and each region within it, for an analysis that takes them one at a time.
void for_each_graph(const Graph& graph, llvm::function_ref<void(const Graph&)> visit);

/// In PyTorch, a caller may pass one tensor twice, or pass one of the module's own buffers. For the storage of each
/// input, this has the times at which the graph writes to another input that could be the same memory.
using ArgumentWrites = llvm::DenseMap<const Storage*, std::vector<int64_t>>;
ArgumentWrites writes_to_other_arguments(const Graph& graph);

}  // namespace primref
