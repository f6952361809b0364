// What the executor works out once for a graph: what to skip, when to free, and where to write in place.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref {

struct Schedule {
  struct Step {
    /// It only computes the condition of a direct check, or a later step does its work.
    bool is_skipped = false;
    /// An assert whose condition is just what its annotation says, so that one pass over the index does for both.
    bool is_direct_check = false;
    /// For an accumulating `index_put_`: the `index` node that gives its values, which has been put off until now.
    std::optional<size_t> gather;
    /// Nothing reads the first argument's storage afterwards.
    bool donates = false;
    /// Where that is an input of a region, its position: it is donated only if the caller has given it up.
    std::optional<size_t> donated_input;
    /// The values of which this is the last use.
    llvm::SmallVector<const void*, 2> frees;
  };

  Schedule(const Graph& graph, bool is_region);

  std::vector<Step> steps;
  /// The storages that a node or a mutation writes.
  llvm::DenseSet<const Storage*> written;
};

}  // namespace primref
