// A channel of a convolution's input, laid out so that each tap reads consecutive elements for consecutive outputs.
//
// The grid holds the padding, and with a stride it has a plane for each *phase*: the elements that are a multiple of
// the stride apart. An output has a *position*, and a tap reads the element at its own offset plus that position. A
// line of a plane is longer than a line of outputs, so there are *gaps*: positions that belong to no output.
#pragma once

#include <array>
#include <vector>

#include "support/parallel.h"

namespace primref::cpu {

/// One spatial dim of a pool, or of a convolution that is not transposed.
struct Axis {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  /// It may be negative.
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// The spatial dims, made up to three.
using Axes = std::array<Axis, 3>;

inline int64_t volume(const Axes& axes, int64_t Axis::*size) { return axes[0].*size * axes[1].*size * axes[2].*size; }

class Grid {
 public:
  /// With `per_tap`, each tap of the last axis gets a plane. That takes more copying, but leaves no gap after a line.
  enum class Planes : bool { shared, per_tap };

  explicit Grid(const Axes& axes, Planes planes = Planes::shared);

  /// In elements.
  int64_t size() const { return size_; }
  /// From the first output's to the last one's.
  int64_t positions() const { return position_of(volume(axes_, &Axis::outputs) - 1) + 1; }
  int64_t position_of(int64_t output) const;
  bool has_gaps() const { return positions() != volume(axes_, &Axis::outputs); }
  /// Whether the channel is its own grid.
  bool is_channel() const;
  /// For each tap of each of so many channels, whose grids follow one another.
  std::vector<int64_t> offsets(int64_t channels) const;

  /// Leaves the padding as it is.
  template <class T>
  void fill(T* grid, const T* channel) const;
  /// The opposite: adds each element to the one that it would have come from.
  template <class T>
  void add_back(T* channel, const T* grid) const;

  /// Consecutive outputs without a gap.
  struct Run {
    int64_t position;
    int64_t output;
    int64_t count;
  };
  std::vector<Run> runs_within(Range positions) const;

 private:
  /// Lines of the grid that come from the channel.
  struct Patch {
    int64_t grid;
    int64_t channel;
    int64_t lines;
    int64_t count;
  };

  Axes axes_;
  /// Of a plane.
  std::array<int64_t, 3> lengths_{};
  int64_t size_ = 0;
  std::vector<int64_t> taps_;
  std::vector<Patch> patches_;
};

}  // namespace primref::cpu
