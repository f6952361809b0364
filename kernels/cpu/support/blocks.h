// Brings strided elements of any dtype into a few working types, a block at a time. The loops that compute are
// then written for contiguous blocks of those types alone.
#pragma once

#include "caught_loops.h"
#include "element_types.h"
#include "widest.h"

namespace primref::cpu {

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
    load(offset, stride, count, room.data());
    return room.data();
  }

  void load(int64_t offset, int64_t stride, int64_t count, Work* to) const {
    load_(data_, offset, stride, count, to, 1);
  }

  /// Where to compute the elements from `offset` on, before they are passed to `write`.
  Work* place(int64_t offset, int64_t stride, Block<Work>& room) const {
    return is_direct(stride) ? reinterpret_cast<Work*>(data_) + offset : room.data();
  }

  void write(int64_t offset, int64_t stride, int64_t count, const Work* block) const {
    if (is_direct(stride) && block == reinterpret_cast<Work*>(data_) + offset) return;
    store_(data_, offset, stride, count, block, 1);
  }

  // The same for an operand's part of a stretch, as one block.
  const Work* read(const Stretch& at, size_t operand, Block<Work>& room) const;
  Work* place(const Stretch& at, size_t operand, Block<Work>& room) const;
  void write(const Stretch& at, size_t operand, const Work* block) const;
  /// This copies less than `read` does. The lines must not be short.
  Lines<Work> read_lines(const Stretch& at, size_t operand, Block<Work>& room) const;

  /// Whether such elements are used in place.
  bool is_direct(int64_t stride) const { return holds_work_ && stride == 1; }
  bool is_direct(const Stretch& at, size_t operand) const {
    return is_direct(at.strides[operand]) && at.is_flat(operand);
  }
  /// The same for `read_lines`.
  bool has_direct_lines(const Stretch& at, size_t operand) const { return holds_work_ && at.strides[operand] <= 1; }

 private:
  std::byte* data_;
  bool holds_work_;
  void (*load_)(const std::byte* data, int64_t offset, int64_t stride, int64_t count, Work* block, int64_t step);
  void (*store_)(std::byte* data, int64_t offset, int64_t stride, int64_t count, const Work* block, int64_t step);
};

/// Has `loop(results, values, count)` fill `out` from `x`, a block at a time. It must capture by value.
template <class Out, class Work = Out, class Loop>
void map_elements(const Tensor& out, const Tensor& x, Loop loop, Effort effort = Effort::light) {
  const BlockAccess<Out> results(out);
  const BlockAccess<Work> inputs(x);
  const auto map = [results, inputs, loop](const Stretch& at) {
    Block<Out> room;
    Block<Work> input_room;
    Out* values = results.place(at, 0, room);
    loop(values, inputs.read(at, 1, input_room), at.count());
    results.write(at, 0, values);
  };
  const auto needs_no_room = [&](const Stretch& at) { return results.is_direct(at, 0) && inputs.is_direct(at, 1); };
  run_elementwise({out, x}, map, needs_no_room, effort);
}

}  // namespace primref::cpu
