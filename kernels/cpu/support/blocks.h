// Brings strided elements of any real dtype into a few working types, a block at a time. The loops that compute are
// then written for contiguous blocks of those types alone.
#pragma once

#include "element_types.h"
#include "walk.h"

namespace primref::cpu {

inline constexpr int64_t kBlock = 512;

template <class Work>
using Block = std::array<Work, kBlock>;

/// Calls `work` with a value of the working type that holds every element of a real dtype.
template <class Function>
void with_working_type(DType dtype, Function&& work) {
  if (is_mask(dtype)) return work(uint8_t{});
  if (dtype == DType::int64) return work(int64_t{});
  if (is_integer(dtype)) return work(int32_t{});
  dtype == DType::float64 ? work(double{}) : work(float{});
}

/// Converts between a tensor's elements and blocks of `Work`.
template <class Work>
class BlockAccess {
 public:
  explicit BlockAccess(const Tensor& tensor);

  /// The `count` elements from `offset` on: in place if they need no change, or else in `room`.
  const Work* read(int64_t offset, int64_t stride, int64_t count, Block<Work>& room) const {
    if (is_direct(stride)) return reinterpret_cast<const Work*>(data_) + offset;
    load_(data_, offset, stride, count, room.data());
    return room.data();
  }

  /// Where to compute the elements from `offset` on, before they are passed to `write`.
  Work* place(int64_t offset, int64_t stride, Block<Work>& room) const {
    return is_direct(stride) ? reinterpret_cast<Work*>(data_) + offset : room.data();
  }

  void write(int64_t offset, int64_t stride, int64_t count, const Work* block) const {
    if (is_direct(stride) && block == reinterpret_cast<Work*>(data_) + offset) return;
    store_(data_, offset, stride, count, block);
  }

 private:
  bool is_direct(int64_t stride) const { return holds_work_ && stride == 1; }

  std::byte* data_;
  bool holds_work_;
  void (*load_)(const std::byte* data, int64_t offset, int64_t stride, int64_t count, Work* block);
  void (*store_)(std::byte* data, int64_t offset, int64_t stride, int64_t count, const Work* block);
};

/// Some elements along the innermost dim of a walk.
struct Stretch {
  const Ints& offsets;
  const Ints& strides;
  int64_t count;
};

/// Visits the elements of the first operand in blocks and on all threads, with the others broadcast to it.
void for_each_block(llvm::ArrayRef<Tensor> operands, llvm::function_ref<void(const Stretch&)> visit);

}  // namespace primref::cpu
