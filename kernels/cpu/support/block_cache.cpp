#include "block_cache.h"

#include <llvm/Support/MathExtras.h>
#include <primref/kernels/cpu/backend.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <list>
#include <mutex>

namespace primref::cpu {
namespace {

constexpr int64_t kSmallPage = 4 << 10;
constexpr int64_t kHugePage = 2 << 20;
/// `malloc` reuses smaller blocks well enough.
constexpr int64_t kSmallestCached = 128 << 10;

struct Block {
  std::byte* data;
  int64_t bytes;
};

/// Blocks that nothing uses, the most recently freed first.
class BlockCache {
 public:
  /// A block that is at most a quarter too large, or one without data.
  Block take(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        blocks_, [&](const Block& block) { return block.bytes >= bytes && block.bytes - bytes <= bytes / 4; });
    if (found == blocks_.end()) return {};
    const Block block = *found;
    blocks_.erase(found);
    held_ -= block.bytes;
    return block;
  }

  void keep(Block block) {
    if (block.bytes > kCacheCap) return std::free(block.data);
    shrink_to(kCacheCap, block);
  }

  void shrink_to(int64_t cap, Block newest = {}) {
    const std::scoped_lock lock(mutex_);
    if (newest.data != nullptr) blocks_.push_front(newest);
    for (held_ += newest.bytes; held_ > cap; blocks_.pop_back()) {
      held_ -= blocks_.back().bytes;
      std::free(blocks_.back().data);
    }
  }

  int64_t held() {
    const std::scoped_lock lock(mutex_);
    return held_;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  std::mutex mutex_;
  std::list<Block> blocks_;
  int64_t held_ = 0;
};

/// Never destroyed, because a tensor may be freed after the statics are.
BlockCache& cache() {
  static auto* const instance = [] {
    // A fork must not find the lock in the hands of a thread that the child does not have.
    const auto unlock = [] { cache().mutex().unlock(); };
    pthread_atfork([] { cache().mutex().lock(); }, unlock, unlock);
    return new BlockCache;
  }();
  return *instance;
}

int64_t page_for(int64_t bytes) { return bytes >= kHugePage ? kHugePage : kSmallPage; }

Block new_block(int64_t bytes) {
  void* data = std::aligned_alloc(page_for(bytes), bytes);
#ifdef MADV_HUGEPAGE
  if (data != nullptr && bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(data), bytes};
}

}  // namespace

Storage allocate(int64_t bytes) {
  if (bytes < kSmallestCached) return Storage::on_host(bytes);
  const auto rounded = static_cast<int64_t>(llvm::alignTo(bytes, page_for(bytes)));
  Block block = cache().take(rounded);
  if (block.data == nullptr) block = new_block(rounded);
  if (block.data == nullptr) {
    // Make room, and let the plain allocator try once more or report the failure.
    release_cache();
    return Storage::on_host(bytes);
  }
  return {.data = {block.data, [block](std::byte*) { cache().keep(block); }}, .bytes = bytes};
}

int64_t cached_bytes() { return cache().held(); }

void release_cache() { cache().shrink_to(0); }

}  // namespace primref::cpu
