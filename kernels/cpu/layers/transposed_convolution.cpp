// A transposed convolution with a stride: a matrix product gives what each input adds through each tap, and those
// shares are summed in the grid of the result.
#include "transposed_convolution.h"

#include "support/block_cache.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// A task's product has about so many rows, and takes so many positions at a time.
constexpr int64_t kTaskRows = 16 * kPanelRows;
constexpr int64_t kTaskColumns = 512;

}  // namespace

template <class T>
void convolve_transposed(const Convolution& c, const Axes& axes, const Tensor& out) {
  const Grid grid(axes);
  const int64_t channels = c.input.size(1).value() / c.groups;
  const int64_t filters = out.size(1).value() / c.groups;
  const int64_t taps = volume(axes, &Axis::taps);
  const int64_t inputs = volume(axes, &Axis::outputs);
  const int64_t outputs = volume(axes, &Axis::inputs);
  const int64_t most_filters = std::min(divide_up(kTaskRows, taps), filters);
  const int64_t parts = divide_up(filters, most_filters);
  const std::vector<int64_t> offsets = grid.offsets(most_filters);
  const int threads = threads_for_products(c.input.numel().value() * filters * taps + 16 * out.numel().value());
  run_tasks(out.size(0).value() * c.groups * parts, threads, [&](int64_t task) {
    const int64_t group = task / parts;  // counted through all samples
    const Range own = Range{0, filters}.part(task % parts, parts);
    const int64_t first_filter = group % c.groups * filters + own.begin;
    const int64_t rows = own.size() * taps;
    const Scratch<T> sums(own.size() * grid.size());
    std::fill_n(sums.data(), own.size() * grid.size(), 0);
    const Scratch<T> shares(rows * kTaskColumns);
    for (int64_t done = 0; done < grid.positions(); done += kTaskColumns) {
      const std::vector<Grid::Run> runs = grid.runs_within({done, std::min(done + kTaskColumns, grid.positions())});
      if (runs.empty()) continue;
      const int64_t first = runs.front().output;
      const int64_t columns = runs.back().output + runs.back().count - first;
      multiply_tile<T>({shares.data(), columns, 1},
                       {c.weight.data_as<T>() + first_filter * taps * channels, channels, 1},
                       {c.input.data_as<T>() + group * channels * inputs + first, inputs, 1}, {rows, channels, columns},
                       Update::set);
      for (int64_t row = 0; row < rows; ++row) {
        for (const Grid::Run run : runs) {
          T* to = &sums[offsets[row] + run.position];
          const T* from = &shares[row * columns + run.output - first];
#pragma omp simd
          for (int64_t i = 0; i < run.count; ++i) to[i] += from[i];
        }
      }
    }
    for (int64_t i = 0; i < own.size(); ++i) {
      T* channel = out.data_as<T>() + (group * filters + own.begin + i) * outputs;
      std::fill_n(channel, outputs, c.bias ? c.bias.data_as<T>()[first_filter + i] : 0);
      grid.add_back(channel, &sums[i * grid.size()]);
    }
  });
}

template void convolve_transposed<float>(const Convolution&, const Axes&, const Tensor&);
template void convolve_transposed<double>(const Convolution&, const Axes&, const Tensor&);

}  // namespace primref::cpu
