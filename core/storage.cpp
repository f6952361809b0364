#include <primref/core/error.h>
#include <primref/core/storage.h>
#include <sys/mman.h>

#include <cstdlib>

namespace primref {
namespace {

/// Random reads of a large table otherwise spend much of their time on translating addresses.
void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

Storage Storage::on_host(int64_t bytes) {
  constexpr size_t kAlignment = 64;
  // malloc is much quicker than aligned_alloc for small blocks, which most are.
  size_t room = static_cast<size_t>(bytes) + kAlignment;
  void* block = std::malloc(room);
  if (block == nullptr) fail(ErrorKind::system, "there is no memory for {} more bytes", bytes);
  void* start = block;
  std::align(kAlignment, bytes, start, room);
  ask_for_huge_pages(start, bytes);
  return {.data = {static_cast<std::byte*>(start), [block](std::byte*) { std::free(block); }}, .bytes = bytes};
}

}  // namespace primref
