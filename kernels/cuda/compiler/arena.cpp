#include "arena.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <map>
#include <set>

namespace primref::cuda::compiler {
namespace {

/// The free stretches below the arena's end.
class Gaps {
 public:
  /// The smallest gap that is large enough, or else the end, which grows.
  int64_t take(int64_t bytes, int64_t& end) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end() && !by_start_.empty()) {
      const auto [start, size] = *by_start_.rbegin();
      if (start + size == end) fit = by_size_.find({size, start});
    }
    const auto [size, start] = fit != by_size_.end() ? *fit : std::pair(int64_t{0}, end);
    erase(start, size);
    if (size > bytes) insert(start + bytes, size - bytes);
    end = std::max(end, start + bytes);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (const auto after = by_start_.find(start + bytes); after != by_start_.end()) {
      bytes += after->second;
      erase(after->first, after->second);
    }
    if (const auto after = by_start_.lower_bound(start); after != by_start_.begin()) {
      const auto [earlier, size] = *std::prev(after);
      if (earlier + size == start) {
        erase(earlier, size);
        start = earlier;
        bytes += size;
      }
    }
    insert(start, bytes);
  }

 private:
  void insert(int64_t start, int64_t size) {
    by_start_[start] = size;
    by_size_.insert({size, start});
  }
  void erase(int64_t start, int64_t size) {
    by_start_.erase(start);
    by_size_.erase({size, start});
  }

  std::map<int64_t, int64_t> by_start_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

}  // namespace

Arena::Arena(llvm::ArrayRef<Lifetime> buffers) : offsets(buffers.size()) {
  // Within a step, every buffer is taken before any is given back.
  std::vector<std::tuple<size_t, bool, size_t>> events;
  for (size_t i = 0; i < buffers.size(); ++i)
    events.insert(events.end(), {{buffers[i].first, false, i}, {buffers[i].last, true, i}});
  llvm::sort(events);
  Gaps gaps;
  for (const auto& [step, ends, i] : events) {
    const auto size = static_cast<int64_t>(llvm::alignTo(std::max<int64_t>(buffers[i].bytes, 1), kAlignment));
    if (ends) {
      gaps.give_back(offsets[i], size);
    } else {
      offsets[i] = gaps.take(size, bytes);
    }
  }
}

}  // namespace primref::cuda::compiler
