// Sharing work among threads.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <primref/kernels/cpu/backend.h>

#include <algorithm>
#include <cstdint>

namespace primref::cpu {

/// [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  /// One of `parts` nearly equal pieces.
  Range part(int64_t which, int64_t parts) const {
    const auto edge = [&](int64_t i) { return begin + size() / parts * i + std::min(i, size() % parts); };
    return {edge(which), edge(which + 1)};
  }
  /// For a range of groups of `each` items: its items, of which there are `total` in all groups.
  Range scaled(int64_t each, int64_t total) const { return {begin * each, std::min(end * each, total)}; }
};

inline int64_t divide_up(int64_t total, int64_t each) { return (total + each - 1) / each; }

/// How many threads are worth waking to move so many bytes.
int threads_for(int64_t bytes);

/// Into how many parts to cut such work. A thread takes several, so that the others make up for one that is held up.
int64_t parts_for(int64_t bytes);

/// Runs tasks 0 to `count - 1` in any order, on up to `threads` threads.
void run_tasks(int64_t count, int threads, llvm::function_ref<void(int64_t)> task);

/// Covers [0, count) with ranges, where each item moves about `bytes_each`.
void parallel_for(int64_t count, int64_t bytes_each, llvm::function_ref<void(Range)> work);

}  // namespace primref::cpu
