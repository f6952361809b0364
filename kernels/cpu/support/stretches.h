// Cuts the positions of broadcast operands into stretches that fit the first-level cache.
#pragma once

#include "walk.h"

namespace primref::cpu {

inline constexpr int64_t kBlock = 2048;

template <class Work>
using Block = std::array<Work, kBlock>;

/// Some *lines* of elements. A line runs along the innermost dim of a walk. A *short* line may span several small dims,
/// and is too short for a loop of its own, so it is handled a column at a time.
struct Stretch {
  /// The stride of an operand whose elements in a short line are neither contiguous nor all the same. Only
  /// `columns` says where they lie, so ask `is_short` before you use a stride above 1.
  static constexpr int64_t kUneven = 2;

  /// These three have one item for each operand. A pitch is the distance from line to line.
  llvm::ArrayRef<int64_t> offsets;
  llvm::ArrayRef<int64_t> strides;
  llvm::ArrayRef<int64_t> pitches;
  int64_t lines;
  int64_t length;
  /// Only if the lines are short: for each operand in turn, where each element of a line lies within that line.
  llvm::ArrayRef<int64_t> columns;

  int64_t count() const { return lines * length; }
  bool is_short() const { return !columns.empty(); }
  /// Whether the operand's elements all follow one another, or else are all the same one.
  bool is_flat(size_t operand) const {
    return strides[operand] <= 1 && (lines == 1 || pitches[operand] == strides[operand] * length);
  }
  /// In the first line.
  int64_t column_offset(size_t operand, int64_t column) const {
    return offsets[operand] + columns[operand * length + column];
  }
};

using NeedsNoRoom = llvm::function_ref<bool(const Stretch&)>;

/// How long a loop takes beside a copy of its operands. It decides how soon threads pay.
enum class Effort : uint8_t { none = 0, light = 1, heavy = 4 };

/// Visits the elements of the first operand in blocks and on all threads, with the others broadcast to it. A stretch
/// has at most `kBlock` elements, unless the visitor needs no room for it.
void for_each_block(llvm::ArrayRef<Tensor> operands, llvm::function_ref<void(const Stretch&)> visit,
                    NeedsNoRoom needs_no_room = nullptr, Effort effort = Effort::light);

}  // namespace primref::cpu
