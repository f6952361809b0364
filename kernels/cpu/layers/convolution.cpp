// Convolution as a matrix product of the filters with the input's grids.
#include <llvm/Support/MathExtras.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "epilogue.h"
#include "kernels.h"
#include "support/block_cache.h"
#include "support/packed.h"
#include "tiles.h"
#include "transposed_convolution.h"

namespace primref::cpu {
namespace {

/// A product takes at most so many terms at a time. Filters come from memory, and long runs of them are prefetched.
constexpr int64_t kMostDepth = 512;
/// A group with so few filters does not repay a panel, if there are enough groups to share among threads.
constexpr int64_t kFewFilters = 2;
constexpr int64_t kEnoughGroups = 8;
/// Positions are computed in multiples of about this.
constexpr int64_t kVector = 16;

/// All tensors are contiguous, and the weight has a row for each of the result's channels. Groups are counted through
/// all samples.
template <class T>
class Convolver {
 public:
  Convolver(const Convolution& c, const Axes& axes, const Tensor& out, const Epilogue<T>& epilogue)
      : c_(c),
        epilogue_(epilogue),
        out_(out.data_as<T>()),
        grid_(axes),
        groups_(out.size(0).value() * c.groups),
        channels_(c.input.size(1).value() / c.groups),
        filters_(out.size(1).value() / c.groups),
        inputs_(volume(axes, &Axis::inputs)),
        outputs_(volume(axes, &Axis::outputs)),
        offsets_(grid_.offsets(channels_)),
        depth_(std::ssize(offsets_)),
        threads_(threads_for_products(groups_ * std::max(filters_, kPanelRows) * outputs_ * depth_)) {}

  void run() const {
    const bool is_mostly_gaps = 2 * outputs_ < static_cast<int64_t>(llvm::alignTo(grid_.positions(), kVector));
    if (!is_mostly_gaps && filters_ <= kFewFilters && groups_ >= kEnoughGroups) return filter_by_filter();
    const Scratch<T> copies(grid_.is_channel() ? 0 : groups_ * channels_ * grid_.size());
    if (!grid_.is_channel()) {
      parallel_for(groups_ * channels_, 2 * grid_.size() * sizeof(T), [&](Range some) {
        for (int64_t i = some.begin; i < some.end; ++i) {
          std::fill_n(&copies[i * grid_.size()], grid_.size(), 0);
          grid_.fill(&copies[i * grid_.size()], c_.input.data_as<T>() + i * inputs_);
        }
      });
    }
    const T* grids = grid_.is_channel() ? c_.input.data_as<T>() : copies.data();
    is_mostly_gaps ? by_patches(grids) : by_positions(grids);
  }

 private:
  const T* weights(int64_t group, int64_t filter) const {
    return c_.weight.data_as<T>() + (group % c_.groups * filters_ + filter) * depth_;
  }
  const T* biases(int64_t group, int64_t filter) const {
    return c_.bias ? c_.bias.data_as<T>() + group % c_.groups * filters_ + filter : nullptr;
  }

  /// Stores sums of a group's filter, from one of its outputs on. Each row belongs to the next filter, or else, with
  /// `line`, starts that many outputs later.
  void store(int64_t group, int64_t filter, int64_t output, Matrix<const T> sums, int64_t rows, int64_t columns,
             std::optional<int64_t> line = std::nullopt) const {
    static constexpr Affine<T> kIdentity;
    const int64_t first = (group * filters_ + filter) * outputs_ + output;
    const bool has_maps = !epilogue_.maps.empty();
    store_({{out_ + first, line.value_or(outputs_), 1},
            sums,
            rows,
            columns,
            has_maps ? &epilogue_.maps[group % c_.groups * filters_ + filter] : &kIdentity,
            has_maps && !line ? 1 : 0,
            residual_ != nullptr ? residual_ + first : nullptr,
            epilogue_.low,
            epilogue_.high});
  }

  /// Depthwise convolutions, and their like. A thread keeps the grids of one group in its cache.
  void filter_by_filter() const {
    const int64_t room = channels_ * grid_.size() + loops_.width;
    const int64_t positions = grid_.positions();
    const std::vector<Grid::Slice> slices = grid_.slices();
    const int64_t parts = std::min(tiles_for(threads_), groups_);
    run_tasks(parts, threads_, [&](int64_t part) {
      const Scratch<T> grids(room);
      const Scratch<T> values(positions + loops_.width);
      std::fill_n(grids.data(), room, 0);
      const Range own = Range{0, groups_}.part(part, parts);
      for (int64_t group = own.begin; group < own.end; ++group) {
        for (int64_t i = 0; i < channels_; ++i)
          grid_.fill(&grids[i * grid_.size()], c_.input.data_as<T>() + (group * channels_ + i) * inputs_);
        for (int64_t filter = 0; filter < filters_; ++filter) {
          loops_.combine(values.data(), c_.bias ? *biases(group, filter) : 0, weights(group, filter), grids.data(),
                         offsets_.data(), depth_, positions);
          for (const Grid::Slice& slice : slices) {
            store(group, filter, slice.output, {&values[slice.position], slice.pitch, 1}, slice.lines, slice.count,
                  slice.count);
          }
        }
      }
    });
  }

  /// Calls `work(panel, filters, scratch)` for tiles that cover so many panels. The scratch has room for `extra`
  /// elements, and then for a tile.
  void for_each_tile(int64_t panels, int64_t extra, llvm::function_ref<void(int64_t, Range, T*)> work) const {
    // Filters are cut only if the panels are few, since each part packs the panel again.
    const Range rows{0, divide_up(filters_, kPanelRows)};
    const int64_t down = threads_ == 1 || panels >= 4 * threads_ ? 1 : std::min<int64_t>(threads_, rows.size());
    const int64_t parts = std::min(4 * tiles_for(threads_), panels * down);
    run_tasks(parts, threads_, [&](int64_t part) {
      const Scratch<T> scratch(extra + filters_ * loops_.width);
      const Range own = Range{0, panels * down}.part(part, parts);
      for (int64_t tile = own.begin; tile < own.end; ++tile)
        work(tile % panels, rows.part(tile / panels, down).scaled(kPanelRows, filters_), scratch.data());
    });
  }

  /// `tile = filters * panel`, where `pack` fills the panel with a range of the terms.
  void multiply(Matrix<T> tile, int64_t group, Range filters, int64_t columns, const T* panel,
                llvm::function_ref<void(Range)> pack) const {
    const int64_t steps = divide_up(depth_, kMostDepth);
    for (int64_t step = 0; step < steps; ++step) {
      const Range terms = Range{0, depth_}.part(step, steps);
      pack(terms);
      loops_.multiply({tile,
                       {weights(group, filters.begin) + terms.begin, depth_, 1},
                       panel,
                       {filters.size(), terms.size(), columns},
                       step > 0,
                       {panel, 0, 0},
                       biases(group, filters.begin)});
    }
  }

  int64_t panel_size() const { return std::min(depth_, kMostDepth) * loops_.width; }

  /// A panel's columns are consecutive positions, so each of its rows is a piece of a grid.
  void by_positions(const T* grids) const {
    const int64_t positions = grid_.positions();
    const int64_t across = divide_up(positions, loops_.width);
    for_each_tile(groups_ * across, panel_size(), [&](int64_t which, Range filters, T* panel) {
      const int64_t group = which / across;
      const Range columns = Range{which % across, which % across + 1}.scaled(loops_.width, positions);
      const T* first = grids + group * channels_ * grid_.size() + columns.begin;
      const Matrix<T> tile{panel + panel_size(), loops_.width, 1};
      multiply(tile, group, filters, columns.size(), panel, [&](Range terms) {
        loops_.pack_rows(panel, first, &offsets_[terms.begin], terms.size(), columns.size());
      });
      for (const Grid::Run& run : grid_.runs_within(columns))
        store(group, filters.begin, run.output, tile.at(0, run.position - columns.begin).read_only(), filters.size(),
              run.count);
    });
  }

  /// For few outputs under a large filter, as in a weight's gradient. A panel's columns are the outputs of all samples,
  /// and each is first copied out as a row.
  void by_patches(const T* grids) const {
    const int64_t total = groups_ / c_.groups * outputs_;
    const int64_t across = divide_up(total, loops_.width);
    // How many terms from each one on are neighbours in the grid.
    std::vector<int64_t> neighbours(depth_, 1);
    for (int64_t k = depth_ - 1; k-- > 0;) neighbours[k] += offsets_[k + 1] == offsets_[k] + 1 ? neighbours[k + 1] : 0;
    for_each_tile(c_.groups * across, 2 * panel_size(), [&](int64_t which, Range filters, T* panel) {
      const Range columns = Range{which % across, which % across + 1}.scaled(loops_.width, total);
      const auto group_of = [&](int64_t column) { return column / outputs_ * c_.groups + which / across; };
      T* patches = panel + panel_size();
      const Matrix<T> tile{patches + panel_size(), loops_.width, 1};
      multiply(tile, group_of(0), filters, columns.size(), panel, [&](Range terms) {
        T* to = patches;
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const T* first = grids + group_of(j) * channels_ * grid_.size() + grid_.position_of(j % outputs_);
          for (int64_t k = terms.begin, count = 0; k < terms.end; k += count, to += count) {
            count = std::min(neighbours[k], terms.end - k);
            count == 1 ? void(*to = first[offsets_[k]]) : void(std::copy_n(first + offsets_[k], count, to));
          }
        }
        loops_.pack(panel, {patches, 1, terms.size()}, terms.size(), columns.size());
      });
      for (int64_t j = columns.begin, count = 0; j < columns.end; j += count) {
        count = std::min(outputs_ - j % outputs_, columns.end - j);
        store(group_of(j), filters.begin, j % outputs_, tile.at(0, j - columns.begin).read_only(), filters.size(),
              count);
      }
    });
  }

  const Convolution& c_;
  const Epilogue<T>& epilogue_;
  const T* residual_ = epilogue_.residual ? epilogue_.residual.template data_as<T>() : nullptr;
  T* out_;
  void (*store_)(const Store<T>&) = store_loop<T>();
  PanelLoops<T> loops_ = panel_loops<T>();
  Grid grid_;
  int64_t groups_;
  /// These two are those of a group, and the next two those of a channel.
  int64_t channels_;
  int64_t filters_;
  int64_t inputs_;
  int64_t outputs_;
  std::vector<int64_t> offsets_;
  int64_t depth_;
  int threads_;
};

Axes axes_of(const Convolution& c, const Tensor& from, const Tensor& to) {
  Axes axes;
  for (int64_t i = 0; i < c.axes(); ++i) {
    axes[3 - c.axes() + i] = {from.size(i + 2).value(),
                              to.size(i + 2).value(),
                              c.weight.size(i + 2).value(),
                              c.stride[i],
                              c.padding[i],
                              c.dilation[i]};
  }
  return axes;
}

bool is_spreading(const Convolution& c) {
  return c.transposed && llvm::any_of(c.stride, [](int64_t stride) { return stride > 1; });
}

/// One that spreads takes no epilogue.
template <class T>
void convolve(Builder& b, Convolution c, const Tensor& out, const Epilogue<T>& epilogue) {
  const bool spreads = is_spreading(c);
  Axes axes = spreads ? axes_of(c, out, c.input) : axes_of(c, c.input, out);
  if (c.transposed) {
    const Shape by_group{c.groups, floor_div(c.weight.size(0), c.groups), c.weight.size(1), volume(axes, &Axis::taps)};
    c.weight = reshape(b, c.weight, by_group);
    // Without a stride it is a plain convolution, whose taps come in the opposite order.
    c.weight = spreads ? permute(b, c.weight, {0, 2, 3, 1}) : transpose(b, b("flip", {c.weight, Ints{3}}), 1, 2);
    if (!spreads) {
      for (Axis& axis : axes) axis.padding = (axis.taps - 1) * axis.dilation - axis.padding;
    }
  }
  for (Tensor* operand : {&c.input, &c.weight, &c.bias}) *operand = packed(b, *operand, out.dtype());
  spreads ? convolve_transposed<T>(c, axes, out) : Convolver<T>(c, axes, out, epilogue).run();
}

void convolution_kernel(Call& call, Builder& b, const Result& out) {
  const DType wide = accumulator(out.dtype());
  write_packed(b, out, wide, [&](const Tensor& result) {
    wide == DType::float32 ? convolve<float>(b, Convolution(call), result, {})
                           : convolve<double>(b, Convolution(call), result, {});
  });
}

/// `convolution`, and then its forms for 1, 2 and 3 dims.
const std::array<const Op*, 4>& convolutions() {
  const auto op = [](const char* name) { return &builtin_ops().at(name); };
  static const std::array kOps{op("convolution"), op("conv1d"), op("conv2d"), op("conv3d")};
  return kOps;
}

/// Nothing if the call is refused or has no batch dim.
std::optional<Call> planned_convolution(const Call& call) {
  const int64_t axes = llvm::find(convolutions(), &call.op) - convolutions().begin();
  Args args = call.args;
  if (axes > 0 && call.self().rank() != axes + 2) return std::nullopt;
  if (axes > 0) args.insert(args.end() - 1, {false, Ints(axes)});
  try {
    return std::optional<Call>(std::in_place, call.builder, *convolutions().front(), std::move(args));
  } catch (const Error& error) {
    if (error.is_refusal()) return std::nullopt;
    throw;
  }
}

template <class T>
size_t convolve_with_epilogue(const Call& planned, llvm::MutableArrayRef<Call> calls) {
  const Convolution c(planned);
  Epilogue<T> epilogue;
  const size_t followers = is_spreading(c) ? 0 : epilogue.absorb(calls, planned.result());
  if (followers == 0) return 0;
  const Tensor& out = backend().allocate_for(planned.result());
  write_packed(planned.builder, out, out.dtype(),
               [&](const Tensor& result) { convolve<T>(planned.builder, c, result, epilogue); });
  calls[followers].results.front() = out;
  return followers + 1;
}

}  // namespace

bool is_convolution(const Op& op) { return llvm::is_contained(convolutions(), &op); }

size_t convolve_with_followers(llvm::MutableArrayRef<Call> calls) {
  // A narrower float would have to be rounded after each step.
  const DType dtype = calls.front().result().dtype();
  if (dtype != DType::float32 && dtype != DType::float64) return 0;
  const std::optional<Call> planned = planned_convolution(calls.front());
  if (!planned || !has_float_elements(*planned)) return 0;
  return (dtype == DType::float32 ? convolve_with_epilogue<float> : convolve_with_epilogue<double>)(*planned, calls);
}

void add_convolution(AddKernel add) { add("convolution", {.run = convolution_kernel, .accepts = has_float_elements}); }

}  // namespace primref::cpu
