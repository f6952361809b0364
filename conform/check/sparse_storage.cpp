#include "sparse_storage.h"

#include <primref/core/elements.h>
#include <primref/core/error.h>
#include <sys/mman.h>

namespace primref {
namespace {

/// Unmaps a sparse storage. `is_sparse` recognizes such a storage by this deleter's type.
struct Unmap {
  void operator()(std::byte* start) const { munmap(start, bytes); }

  size_t bytes;
  std::vector<ByteRange> used;
};

}  // namespace

Storage sparse_storage(int64_t bytes, std::vector<ByteRange> used) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    fail(ErrorKind::system,
         "there are no {} bytes of address space for a tensor with huge strides; --max-elements leaves such cases out",
         bytes);
  }
#ifdef MADV_NOHUGEPAGE
  madvise(start, bytes, MADV_NOHUGEPAGE);
#endif
  return {.data = {static_cast<std::byte*>(start), Unmap{static_cast<size_t>(bytes), std::move(used)}}, .bytes = bytes};
}

bool is_sparse(const Storage& storage) { return std::get_deleter<Unmap>(storage.data) != nullptr; }

llvm::SmallVector<ByteRange, 1> used_ranges(const Storage& storage) {
  const auto* sparse = std::get_deleter<Unmap>(storage.data);
  if (sparse == nullptr) return {{0, storage.bytes}};
  return {sparse->used.begin(), sparse->used.end()};
}

Tensor spread_out(const Tensor& values, const Shape& strides) {
  Tensor spread = Tensor::fresh(values.dtype(), values.shape(), strides);
  const int64_t bytes = spread.bytes_needed();
  const int64_t size = size_of(values.dtype());
  std::vector<ByteRange> used;
  for_each_position(values.shape(), [&](Position at) {
    int64_t start = 0;
    for (size_t dim = 0; dim < at.size(); ++dim) start += at[dim] * strides[dim].value() * size;
    if (used.empty() || used.back().start + used.back().bytes != start) used.push_back({start, 0});
    used.back().bytes += size;
  });
  *spread.storage() = sparse_storage(bytes, std::move(used));
  copy_elements(spread, values);
  return spread;
}

}  // namespace primref
