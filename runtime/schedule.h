// What the executor works out once for a graph: what to skip, when to free, and where to write in place.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref {

struct Schedule {
  struct Step {
    /// The node only computes the condition of a direct check, so it need not run.
    bool is_skipped = false;
    /// The node is an assert whose condition is exactly its range check, so one pass over the index replaces the
    /// condition's nodes.
    bool is_direct_check = false;
    /// Nothing reads the first argument's storage afterwards.
    bool donates = false;
    /// If the donated argument is an input of a region, the input's position. The memory is reused only if the region's
    /// caller has given it up.
    std::optional<size_t> donated_input;
    /// Only the next node reads the result, and gives one of the same layout. It writes nothing but that result.
    bool has_follower = false;
    /// The values of which this is the last use.
    llvm::SmallVector<const void*, 2> frees;
  };

  struct Write {
    size_t node;
    const Storage* storage;
  };

  Schedule(const Graph& graph, bool is_region);

  /// Whether the caller could see a write to the storage.
  bool is_visible(const Storage* storage) const {
    return inputs_on.count(storage) != 0 || maybe_shared.contains(storage);
  }

  std::vector<Step> steps;
  /// The storages that a node or a mutation writes.
  llvm::DenseSet<const Storage*> written;
  /// The nodes' writes, in order. To donate a storage is to write it.
  std::vector<Write> writes;
  /// The position of the node that makes each value.
  llvm::DenseMap<const void*, size_t> producers;
  /// How many inputs each storage has, if any.
  llvm::DenseMap<const Storage*, int> inputs_on;
  /// Storages that may turn out to be aliases. With symbolic sizes, ops such as `reshape` decide at run time whether to
  /// copy.
  llvm::DenseSet<const Storage*> maybe_shared;
};

}  // namespace primref
