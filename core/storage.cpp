#include <primref/core/error.h>
#include <primref/core/storage.h>

#include <cstdlib>

namespace primref {

Storage Storage::on_host(int64_t bytes) {
  constexpr size_t kAlignment = 64;
  // malloc is much quicker than aligned_alloc for small blocks, which most are.
  size_t room = static_cast<size_t>(bytes) + kAlignment;
  void* block = std::malloc(room);
  if (block == nullptr) fail(ErrorKind::system, "there is no memory for {} more bytes", bytes);
  void* start = block;
  std::align(kAlignment, bytes, start, room);
  return {.data = {static_cast<std::byte*>(start), [block](std::byte*) { std::free(block); }}, .bytes = bytes};
}

}  // namespace primref
