#include "grid.h"

#include <numeric>

#include "support/short_copy.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// How the taps of one axis share planes.
struct Phases {
  explicit Phases(const Axis& given, Grid::Planes planes = Grid::Planes::shared) : axis(given) {
    count = std::min(axis.stride / std::gcd(axis.stride, axis.dilation), axis.taps);
    length = axis.outputs + shift_of(axis.taps - 1);
    // Taps that are far apart have a plane each, which is no larger and has no gaps.
    const bool is_smaller = axis.taps * axis.outputs > count * length || (axis.outputs == 1 && axis.dilation == 1);
    if (is_smaller && planes == Grid::Planes::shared) return;
    count = axis.taps;
    length = axis.outputs;
  }

  int64_t phase_of(int64_t tap) const { return tap % count; }
  int64_t shift_of(int64_t tap) const { return (tap - phase_of(tap)) * axis.dilation / axis.stride; }
  /// The input that an element of a plane holds.
  int64_t input_at(int64_t phase, int64_t i) const { return phase * axis.dilation - axis.padding + i * axis.stride; }
  /// The elements of a plane that are no padding.
  Range inside(int64_t phase) const {
    const auto reaching = [&](int64_t input) {
      return std::min(divide_up(std::max<int64_t>(input - input_at(phase, 0), 0), axis.stride), length);
    };
    return {reaching(0), reaching(axis.inputs)};
  }

  Axis axis;
  int64_t count;
  int64_t length;
};

template <class T>
void copy_lines(T* to, int64_t to_pitch, const T* from, int64_t from_pitch, int64_t step, int64_t lines,
                int64_t count) {
  const auto copy_pieces = [&]<int64_t kPiece>() {
    for (int64_t line = 0; line < lines; ++line)
      copy_in_pieces<kPiece, 1>(to + line * to_pitch, from + line * from_pitch, count);
  };
  if (step == 1 && count >= 8) return copy_pieces.template operator()<8>();
  if (step == 1 && count >= 4) return copy_pieces.template operator()<4>();
  for (int64_t line = 0; line < lines; ++line, to += to_pitch, from += from_pitch) {
    if (step == 2) {
#pragma omp simd simdlen(8)
      for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
    }
  }
}

}  // namespace

Grid::Grid(const Axes& axes, Planes planes) : axes_(axes) {
  const Phases deep(axes[0]);
  const Phases down(axes[1]);
  const Phases across(axes[2], planes);
  lengths_ = {deep.length, down.length, across.length};
  const auto offset = [&](std::array<int64_t, 3> phase, int64_t z, int64_t y, int64_t x) {
    const int64_t plane = (phase[0] * down.count + phase[1]) * across.count + phase[2];
    return ((plane * deep.length + z) * down.length + y) * across.length + x;
  };
  size_ = offset({deep.count, 0, 0}, 0, 0, 0);
  for (int64_t i = 0; i < axes[0].taps; ++i) {
    for (int64_t j = 0; j < axes[1].taps; ++j) {
      for (int64_t k = 0; k < axes[2].taps; ++k) {
        taps_.push_back(offset({deep.phase_of(i), down.phase_of(j), across.phase_of(k)}, deep.shift_of(i),
                               down.shift_of(j), across.shift_of(k)));
      }
    }
  }
  for (int64_t plane = 0; plane < deep.count * down.count * across.count; ++plane) {
    const std::array phase{plane / across.count / down.count, plane / across.count % down.count, plane % across.count};
    const Range zs = deep.inside(phase[0]);
    const Range ys = down.inside(phase[1]);
    const Range xs = across.inside(phase[2]);
    for (int64_t z = zs.begin; z < zs.end && ys.size() > 0 && xs.size() > 0; ++z) {
      const int64_t line = deep.input_at(phase[0], z) * axes[1].inputs + down.input_at(phase[1], ys.begin);
      patches_.push_back({offset(phase, z, ys.begin, xs.begin),
                          line * axes[2].inputs + across.input_at(phase[2], xs.begin), ys.size(), xs.size()});
    }
  }
}

int64_t Grid::position_of(int64_t output) const {
  const int64_t line = output / axes_[2].outputs;
  return (line / axes_[1].outputs * lengths_[1] + line % axes_[1].outputs) * lengths_[2] + output % axes_[2].outputs;
}

bool Grid::is_channel() const {
  const auto is_plain = [&](size_t i) {
    return axes_[i].stride == 1 && axes_[i].padding == 0 && lengths_[i] == axes_[i].inputs;
  };
  return is_plain(0) && is_plain(1) && is_plain(2) && size_ == volume(axes_, &Axis::inputs);
}

std::vector<int64_t> Grid::offsets(int64_t channels) const {
  std::vector<int64_t> all;
  all.reserve(channels * taps_.size());
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const int64_t tap : taps_) all.push_back(channel * size_ + tap);
  }
  return all;
}

template <class T>
void Grid::fill(T* grid, const T* channel) const {
  const auto copy = widest<T, copy_lines<T>>();
  for (const Patch& patch : patches_) {
    copy(grid + patch.grid, lengths_[2], channel + patch.channel, axes_[1].stride * axes_[2].inputs, axes_[2].stride,
         patch.lines, patch.count);
  }
}

template <class T>
void Grid::add_back(T* channel, const T* grid) const {
  const int64_t step = axes_[2].stride;
  for (const Patch& patch : patches_) {
    for (int64_t line = 0; line < patch.lines; ++line) {
      T* to = channel + patch.channel + line * axes_[1].stride * axes_[2].inputs;
      const T* from = grid + patch.grid + line * lengths_[2];
      for (int64_t i = 0; i < patch.count; ++i) to[i * step] += from[i];
    }
  }
}

std::vector<Grid::Run> Grid::runs_within(Range positions) const {
  if (!has_gaps()) return {{positions.begin, positions.begin, positions.size()}};
  std::vector<Run> runs;
  for (int64_t line = positions.begin / lengths_[2]; line * lengths_[2] < positions.end; ++line) {
    const int64_t y = line % lengths_[1];
    const int64_t first = std::max<int64_t>(positions.begin - line * lengths_[2], 0);
    const int64_t count = std::min(positions.end - line * lengths_[2], axes_[2].outputs) - first;
    if (y >= axes_[1].outputs || count <= 0) continue;
    runs.push_back(
        {line * lengths_[2] + first, (line / lengths_[1] * axes_[1].outputs + y) * axes_[2].outputs + first, count});
  }
  return runs;
}

template void Grid::fill(float*, const float*) const;
template void Grid::fill(double*, const double*) const;
template void Grid::add_back(float*, const float*) const;
template void Grid::add_back(double*, const double*) const;

}  // namespace primref::cpu
