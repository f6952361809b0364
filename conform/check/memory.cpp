#include "memory.h"

#include <primref/core/elements.h>

#include <cstring>

#include "sparse_storage.h"

namespace primref {
namespace {

/// Several of the widest vectors, and a multiple of their alignment.
constexpr int64_t kGuardBytes = 256;
/// An index made of this byte is far out of range, and a float made of it is huge.
constexpr std::byte kGuard{0x6b};

bool has_bytes_of(const Storage& original, const std::byte* copy) {
  return llvm::all_of(used_ranges(original), [&](ByteRange used) {
    return std::memcmp(copy + used.start, original.data.get() + used.start, used.bytes) == 0;
  });
}

}  // namespace

Storage copy_of(const Storage& storage) {
  const auto used = used_ranges(storage);
  Storage copy =
      is_sparse(storage) ? sparse_storage(storage.bytes, {used.begin(), used.end()}) : Storage::on_host(storage.bytes);
  for (const auto [start, bytes] : used) std::memcpy(copy.data.get() + start, storage.data.get() + start, bytes);
  return copy;
}

Tensor contiguous_copy(const Tensor& tensor, std::optional<DType> dtype) {
  Tensor copy = Tensor::on_host(dtype.value_or(tensor.dtype()), tensor.shape());
  copy_elements(copy, tensor);
  return copy;
}

Storage ZeroingReference::allocate(int64_t bytes) {
  Storage storage = Storage::on_host(bytes);
  std::memset(storage.data.get(), 0, bytes);
  return storage;
}

Storage GuardedMemory::allocate(int64_t bytes) {
  const Storage block = Storage::on_host((Size(bytes) + 2 * kGuardBytes).value());
  std::fill_n(block.data.get(), block.bytes, kGuard);
  return blocks_.emplace_back(Storage{{block.data, block.data.get() + kGuardBytes}, bytes});
}

Invocation GuardedMemory::copy(const Invocation& call) {
  return call.on_storages([&](const Storage& original) {
    if (is_sparse(original)) return copy_of(original);
    Storage storage = allocate(original.bytes);
    std::memcpy(storage.data.get(), original.data.get(), original.bytes);
    return storage;
  });
}

std::optional<std::string> GuardedMemory::breach() const {
  const auto is_whole = [](const std::byte* guard) {
    return guard[0] == kGuard && std::memcmp(guard, guard + 1, kGuardBytes - 1) == 0;
  };
  for (const Storage& block : blocks_) {
    const bool is_whole_before = is_whole(block.data.get() - kGuardBytes);
    if (is_whole_before && is_whole(block.data.get() + block.bytes)) continue;
    return fmt::format("it wrote {} of a buffer of {}", is_whole_before ? "past the end" : "before the start",
                       counted(block.bytes, "byte"));
  }
  return std::nullopt;
}

Results with_written_arguments(const Invocation& call, Results results) {
  const Op* op = call.definition();
  if (op != nullptr && !op->mutates() && !op->signature.writes.empty()) llvm::append_range(results, call.all_written());
  return results;
}

std::optional<std::string> stray_write(const Invocation& before, const Invocation& after,
                                       llvm::ArrayRef<Tensor> written) {
  const Tensors originals = before.tensors();
  const Tensors copies = after.tensors();
  for (size_t i = 0; i < originals.size(); ++i) {
    const Storage& original = *originals[i].storage();
    const std::byte* start = copies[i].storage()->data.get();
    if (start == nullptr || has_bytes_of(original, start)) continue;
    const Storage undone = copy_of(*copies[i].storage());
    for (const Tensor& target : written) {
      const Elements elements(target);
      const int64_t size = size_of(target.dtype());
      for_each_position(target.shape(), [&](Position at) {
        const auto place = reinterpret_cast<intptr_t>(elements.at(at)) - reinterpret_cast<intptr_t>(start);
        if (place >= 0 && place + size <= original.bytes)
          std::memcpy(undone.data.get() + place, original.data.get() + place, size);
      });
    }
    if (!has_bytes_of(original, undone.data.get())) return fmt::format("the argument {} was changed", originals[i]);
  }
  return std::nullopt;
}

}  // namespace primref
