// Brings strided elements of any dtype into a few working types, a block at a time. The loops that compute are
// then written for contiguous blocks of those types alone.
#pragma once

#include "element_types.h"
#include "walk.h"
#include "widest.h"

namespace primref::cpu {

inline constexpr int64_t kBlock = 2048;

template <class Work>
using Block = std::array<Work, kBlock>;

/// Calls `work` with a value of the working type that holds every element of a dtype that has arithmetic.
template <class Function>
void with_working_type(DType dtype, Function&& work) {
  if (is_mask(dtype)) return work(uint8_t{});
  if (dtype == DType::int64) return work(int64_t{});
  if (is_integer(dtype)) return work(int32_t{});
  if (dtype == DType::complex64) return work(Complex64{});
  if (dtype == DType::complex128) return work(Complex128{});
  dtype == DType::float64 ? work(double{}) : work(float{});
}

/// Some *lines* of elements along the innermost dim of a walk.
struct Stretch {
  /// These three have one item for each operand. A pitch is the distance from line to line.
  const Ints& offsets;
  const Ints& strides;
  const Ints& pitches;
  int64_t lines;
  int64_t length;

  int64_t count() const { return lines * length; }
};

/// An operand's elements in a stretch. Each line is contiguous, or else repeats one element.
template <class Work>
struct Lines {
  const Work* data;
  int64_t pitch;
  bool repeats;
};

/// Converts between a tensor's elements and blocks of `Work`. Any `Work` takes the real dtypes. Besides, float takes
/// float8, int64_t the wide unsigned dtypes, and a complex type complex64 and complex128.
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

  void load(int64_t offset, int64_t stride, int64_t count, Work* to) const { load_(data_, offset, stride, count, to); }

  /// Where to compute the elements from `offset` on, before they are passed to `write`.
  Work* place(int64_t offset, int64_t stride, Block<Work>& room) const {
    return is_direct(stride) ? reinterpret_cast<Work*>(data_) + offset : room.data();
  }

  void write(int64_t offset, int64_t stride, int64_t count, const Work* block) const {
    if (is_direct(stride) && block == reinterpret_cast<Work*>(data_) + offset) return;
    store_(data_, offset, stride, count, block);
  }

  // The same for an operand's part of a stretch, as one block.
  const Work* read(const Stretch& at, size_t operand, Block<Work>& room) const;
  Work* place(const Stretch& at, size_t operand, Block<Work>& room) const;
  void write(const Stretch& at, size_t operand, const Work* block) const;
  /// This copies less than `read` does.
  Lines<Work> read_lines(const Stretch& at, size_t operand, Block<Work>& room) const;

  /// Whether such elements are used in place.
  bool is_direct(int64_t stride) const { return holds_work_ && stride == 1; }
  bool is_direct(const Stretch& at, size_t operand) const {
    return is_direct(at.strides[operand]) && (at.lines == 1 || at.pitches[operand] == at.length);
  }
  /// The same for `read_lines`.
  bool has_direct_lines(const Stretch& at, size_t operand) const { return holds_work_ && at.strides[operand] <= 1; }

 private:
  std::byte* data_;
  bool holds_work_;
  void (*load_)(const std::byte* data, int64_t offset, int64_t stride, int64_t count, Work* block);
  void (*store_)(std::byte* data, int64_t offset, int64_t stride, int64_t count, const Work* block);
};

/// Visits the elements of the first operand in blocks and on all threads, with the others broadcast to it. A stretch
/// has at most `kBlock` elements, unless the visitor needs no room for it.
void for_each_block(llvm::ArrayRef<Tensor> operands, llvm::function_ref<void(const Stretch&)> visit,
                    llvm::function_ref<bool(const Stretch&)> needs_no_room = nullptr);

/// Has `loop(results, values, count)` fill `out` from `x`, a block at a time.
template <class Out, class Work = Out, class Loop>
void map_elements(const Tensor& out, const Tensor& x, Loop loop) {
  const BlockAccess<Out> results(out);
  const BlockAccess<Work> inputs(x);
  const auto map = [&](const Stretch& at) {
    Block<Out> room;
    Block<Work> input_room;
    Out* values = results.place(at, 0, room);
    loop(values, inputs.read(at, 1, input_room), at.count());
    results.write(at, 0, values);
  };
  for_each_block({out, x}, map, [&](const Stretch& at) { return results.is_direct(at, 0) && inputs.is_direct(at, 1); });
}

}  // namespace primref::cpu
