#include "depthwise.h"

#include <llvm/ADT/DenseMap.h>

namespace primref::cpu {
namespace {

/// Covers [0, count) with pieces of one size, of which the last may overlap the one before.
template <class Visit>
void for_each_start(int64_t count, int64_t each, Visit visit) {
  for (int64_t done = 0; done < count; done += each) visit(std::min(done, count - each));
}

std::vector<TapColumn> columns_of(llvm::ArrayRef<int64_t> offsets, int64_t pitch) {
  std::vector<TapColumn> columns;
  // For each column that can grow, the offset that would continue it.
  llvm::SmallDenseMap<int64_t, size_t, 16> open;
  for (int64_t tap = 0; tap < std::ssize(offsets); ++tap) {
    const auto above = open.find(offsets[tap]);
    const size_t which = above != open.end() ? above->second : columns.size();
    if (above != open.end()) {
      open.erase(above);
    } else {
      columns.push_back({.offset = offsets[tap]});
    }
    TapColumn& column = columns[which];
    column.taps[column.count++] = tap;
    if (column.count < column.taps.size()) open[offsets[tap] + pitch] = which;
  }
  return columns;
}

}  // namespace

template <class T>
DepthwisePlan<T>::DepthwisePlan(const Axes& axes, const Grid& grid, llvm::ArrayRef<int64_t> offsets) {
  const int64_t lines = axes[1].outputs;
  const int64_t line = axes[2].outputs;
  const bool is_upright = lines >= kTileVectors;
  loop_ = filter_loop<T>(line, is_upright);
  if (!is_upright && line >= kTileVectors * loop_.lanes) loop_ = filter_loop<T>(line, true);
  pitch_ = is_upright ? grid.position_of(line) : loop_.lanes;
  output_pitch_ = is_upright ? line : loop_.lanes;
  for (int64_t slice = 0; slice < axes[0].outputs; ++slice) {
    for_each_start(lines, is_upright ? loop_.vectors : 1, [&](int64_t y) {
      const int64_t first = (slice * lines + y) * line;
      const int64_t position = grid.position_of(first);
      for_each_start(line, is_upright ? loop_.lanes : loop_.vectors * loop_.lanes, [&](int64_t x) {
        tiles_.push_back({position + x, first + x});
      });
    });
  }
  taps_ = columns_of(offsets, pitch_);
}

template class DepthwisePlan<float>;
template class DepthwisePlan<double>;

}  // namespace primref::cpu
