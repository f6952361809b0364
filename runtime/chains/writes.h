#pragma once

#include "schedule.h"

namespace primref {

/// Where in the graph each storage is written.
class Writes {
 public:
  explicit Writes(const Schedule& schedule) : schedule_(schedule) {
    for (const auto& [node, storage] : schedule.writes) {
      by_storage_[representative(storage)].push_back(node);
      if (schedule.is_visible(storage)) visible_.push_back(node);
    }
  }

  /// Whether a node in (after, last] may write to the storage.
  bool reach(const Storage* storage, size_t after, size_t last) const {
    const auto found = by_storage_.find(representative(storage));
    return found != by_storage_.end() && has_between(found->second, after, last);
  }
  bool are_visible(size_t after, size_t last) const { return has_between(visible_, after, last); }

 private:
  /// All storages that may alias at run time share the key null.
  const Storage* representative(const Storage* storage) const {
    return schedule_.maybe_shared.contains(storage) ? nullptr : storage;
  }

  static bool has_between(llvm::ArrayRef<size_t> nodes, size_t after, size_t last) {
    const auto* next = llvm::upper_bound(nodes, after);
    return next != nodes.end() && *next <= last;
  }

  const Schedule& schedule_;
  llvm::DenseMap<const Storage*, llvm::SmallVector<size_t, 1>> by_storage_;
  std::vector<size_t> visible_;
};

}  // namespace primref
