#include "plain_convolution.h"

#include <llvm/Support/MathExtras.h>

#include <numeric>

#include "depthwise.h"
#include "simd/dots.h"
#include "support/block_cache.h"
#include "support/widest.h"
#include "tiles.h"

namespace primref::cpu {
namespace {

/// A product takes at most so many terms at a time. Filters come from memory, and long runs of them are prefetched.
constexpr int64_t kMostDepth = 512;
/// A group with so few filters does not repay a panel, if there are enough groups to share among threads.
constexpr int64_t kFewFilters = 2;
constexpr int64_t kEnoughGroups = 8;
/// Positions are computed in multiples of about this.
constexpr int64_t kVector = 16;
/// The panels of a band stay in a core's own cache, and the sums of a few filters for the band in the first-level one.
constexpr int64_t kBandBytes = 160 << 10;
constexpr int64_t kMostBandColumns = 256;
/// A last panel of so few columns would leave most lanes idle, so its sums are dot products.
constexpr int64_t kMostDotColumns = 4;
constexpr int64_t kLeastDotDepth = 64;
constexpr int64_t kFiltersAtOnce = 2 * kPanelRows;

/// Each position in a gap costs a multiplication for every weight, and the sums around gaps have to be stored apart.
/// Enough filters repay the copying for a grid without gaps.
Grid grid_for(const Axes& axes, int64_t channels, int64_t filters) {
  constexpr int64_t kProductsPerCopy = 24;
  constexpr int64_t kProductsPerStore = 12;
  Grid shared(axes);
  if (!shared.has_gaps() || axes[2].taps > 3) return shared;
  const int64_t outputs = volume(axes, &Axis::outputs);
  const int64_t gaps = shared.positions() - outputs;
  const int64_t wasted = filters * (gaps * channels * volume(axes, &Axis::taps) + kProductsPerStore * outputs);
  return wasted > kProductsPerCopy * channels * axes[2].taps * outputs ? Grid(axes, Grid::Planes::per_tap) : shared;
}

/// The dot product of `depth` weights with lines of `length` elements, which start at every `length`th offset.
template <class T>
T dot_with_lines(const T* weights, const T* first, const int64_t* offsets, int64_t depth, int64_t length) {
  std::array<T, kVector> totals{};
  T rest = 0;
  for (int64_t k = 0; k < depth; k += length) {
    const T* line = first + offsets[k];
    int64_t j = 0;
    for (; j + kVector <= length; j += kVector) {
#pragma omp simd
      for (int64_t lane = 0; lane < kVector; ++lane) totals[lane] += weights[k + j + lane] * line[j + lane];
    }
    T tail = 0;
    for (; j < length; ++j) tail += weights[k + j] * line[j];
    rest += tail;
  }
  return std::accumulate(totals.begin(), totals.end(), rest);
}

/// All tensors are contiguous, and the weight has a row for each of the result's channels. Groups are counted through
/// all samples.
template <class T>
class Convolver {
 public:
  Convolver(const Convolution& c, const Axes& axes, const Tensor& out, const Epilogue& epilogue,
            std::vector<Affine<T>> maps)
      : c_(c),
        epilogue_(epilogue),
        maps_(std::move(maps)),
        out_(out.data_as<T>()),
        axes_(axes),
        grid_(grid_for(axes, c.input.size(1).value() / c.groups, out.size(1).value() / c.groups)),
        groups_(out.size(0).value() * c.groups),
        channels_(c.input.size(1).value() / c.groups),
        filters_(out.size(1).value() / c.groups),
        inputs_(volume(axes, &Axis::inputs)),
        outputs_(volume(axes, &Axis::outputs)),
        offsets_(grid_.offsets(channels_)),
        depth_(std::ssize(offsets_)),
        threads_(std::max(threads_for_products(groups_ * std::max(filters_, kPanelRows) * outputs_ * depth_),
                          threads_for(2 * groups_ * channels_ * inputs_ * sizeof(T)))) {}

  void run() const {
    const bool is_mostly_gaps = 2 * outputs_ < static_cast<int64_t>(llvm::alignTo(grid_.positions(), kVector));
    const bool has_few_filters = filters_ <= kFewFilters;
    if (!is_mostly_gaps && has_few_filters && groups_ >= kEnoughGroups) return filter_by_filter();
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
    if (!is_mostly_gaps) return by_positions(grids);
    const Axis& across = axes_[2];
    const bool has_long_lines = across.taps >= kVector && across.stride == 1 && across.dilation == 1;
    if (has_long_lines && has_few_filters) return by_dots(grids);
    by_patches(grids);
  }

 private:
  const T* weights(int64_t group, int64_t filter) const {
    return c_.weight.data_as<T>() + (group % c_.groups * filters_ + filter) * depth_;
  }
  const T* biases(int64_t group, int64_t filter) const {
    return c_.bias ? c_.bias.data_as<T>() + group % c_.groups * filters_ + filter : nullptr;
  }

  /// For a group's sums, with a row for each filter from this one on.
  Finish<T> finish_for(int64_t group, int64_t filter) const {
    static constexpr Affine<T> kIdentity;
    const int64_t first = (group * filters_ + filter) * outputs_;
    const bool has_maps = !maps_.empty();
    return {out_ + first,
            outputs_,
            has_maps ? &maps_[group % c_.groups * filters_ + filter] : &kIdentity,
            has_maps ? 1 : 0,
            residual_ != nullptr ? residual_ + first : nullptr,
            static_cast<T>(epilogue_.low),
            static_cast<T>(epilogue_.high)};
  }

  /// Depthwise convolutions, and their like. A thread keeps the grids of one group in its cache.
  void filter_by_filter() const {
    const DepthwisePlan<T> plan(axes_, grid_, offsets_);
    const int64_t parts = std::min(tiles_for(threads_), groups_);
    run_tasks(parts, threads_, [&](int64_t part) {
      const Scratch<T> grids(channels_ * grid_.size());
      std::fill_n(grids.data(), channels_ * grid_.size(), 0);
      const Range own = Range{0, groups_}.part(part, parts);
      for (int64_t group = own.begin; group < own.end; ++group) {
        const T* input = c_.input.data_as<T>() + group * channels_ * inputs_;
        for (int64_t i = 0; i < channels_; ++i) grid_.fill(&grids[i * grid_.size()], input + i * inputs_);
        const llvm::ArrayRef<T> next(input + channels_ * inputs_, group + 1 < own.end ? channels_ * inputs_ : 0);
        for (int64_t filter = 0; filter < filters_; ++filter) {
          plan.run(finish_for(group, filter), c_.bias ? *biases(group, filter) : 0, weights(group, filter),
                   grids.data(), next);
        }
      }
    });
  }

  int64_t most_depth() const { return divide_up(depth_, divide_up(depth_, kMostDepth)); }

  /// Some neighbouring panels of one of several products, and the filters to multiply them by.
  struct Band {
    int64_t product;
    Range columns;
    Range filters;
    /// Scratch: for `most_depth()` terms of the columns, and for the sums that have not been stored yet.
    T* panels;
    Matrix<T> sums;
  };

  /// Covers so many products, of so many columns each, on all threads.
  void for_each_band(int64_t products, int64_t columns, llvm::function_ref<void(const Band&)> work) const {
    const Range panels{0, divide_up(columns, loops_.width)};
    const Range rows{0, divide_up(filters_, kPanelRows)};
    const auto most_columns = std::min<int64_t>(kBandBytes / sizeof(T) / most_depth(), kMostBandColumns);
    int64_t across = divide_up(panels.size(), std::max<int64_t>(most_columns / loops_.width, 1));
    // Each part of the filters packs the panels again. That pays if the panels are few, or if the result is much larger
    // than they are: a thread then writes whole channels, which a following depthwise layer finds in its cache.
    const bool cuts_filters =
        products * panels.size() < 4 * threads_ || (products == 1 && filters_ >= threads_ * depth_);
    const int64_t down = cuts_filters ? std::min<int64_t>(threads_, rows.size()) : 1;
    if (!cuts_filters && products < tiles_for(threads_))
      across = std::min<int64_t>(llvm::alignTo(across, threads_), panels.size());
    const int64_t width = divide_up(panels.size(), across) * loops_.width;
    const int64_t bands = products * across;
    const int64_t parts = std::min(4 * tiles_for(threads_), bands * down);
    run_tasks(parts, threads_, [&](int64_t part) {
      const Scratch<T> packed_panels(most_depth() * width);
      const Scratch<T> sums((depth_ > kMostDepth ? filters_ : kFiltersAtOnce) * width);
      const Range own = Range{0, bands * down}.part(part, parts);
      for (int64_t i = own.begin; i < own.end; ++i) {
        // The wider bands are spread evenly, so that each thread gets its share of them.
        const auto edge = [&](int64_t band) { return band * panels.size() / across; };
        work({i % bands / across,
              Range{edge(i % across), edge(i % across + 1)}.scaled(loops_.width, columns),
              rows.part(i / bands, down).scaled(kPanelRows, filters_),
              packed_panels.data(),
              {sums.data(), width, 1}});
      }
    });
  }

  /// `pack` fills the band's panels with a range of the terms. The first `direct` columns are the group's outputs of
  /// the same numbers, and go straight to the result. `store` gets the other sums, for a few filters at a time.
  void multiply(const Band& band, int64_t group, int64_t direct, llvm::function_ref<void(Range)> pack,
                llvm::function_ref<void(Range, Matrix<const T>)> store) const {
    const int64_t steps = divide_up(depth_, kMostDepth);
    for (int64_t step = 0; step < steps; ++step) {
      const Range terms = Range{0, depth_}.part(step, steps);
      const bool is_last = step + 1 == steps;
      pack(terms);
      const int64_t rest = band.columns.size() % loops_.width;
      const int64_t dotted = rest <= kMostDotColumns && terms.size() >= kLeastDotDepth ? rest : 0;
      const int64_t tiled = band.columns.size() - dotted;
      std::array<T, kMostDotColumns * kMostDepth> last_columns;
      const Matrix<T> turned{last_columns.data(), terms.size(), 1};
      if (dotted > 0)
        loops_.transpose(turned, {band.panels + tiled * terms.size(), 1, loops_.width}, dotted, terms.size());
      for (int64_t first = band.filters.begin; first < band.filters.end; first += kFiltersAtOnce) {
        const Range filters{first, std::min(first + kFiltersAtOnce, band.filters.end)};
        const Matrix<T> sums = band.sums.at(steps > 1 ? first - band.filters.begin : 0, 0);
        const Matrix<const T> factors{weights(group, first) + terms.begin, depth_, 1};
        const T* starts = biases(group, first);
        Finish<T> finish = finish_for(group, first).at(0, direct > 0 ? band.columns.begin : 0);
        PanelProduct<T> product{sums,     factors,         nullptr, {filters.size(), terms.size()},
                                step > 0, {nullptr, 1, 0}, starts};
        for (int64_t j = 0, later = kFiltersAtOnce; j < tiled; j += loops_.width, ++later) {
          product.out.data = sums.data + j;
          product.panel = band.panels + j * terms.size();
          product.sizes.columns = std::min(loops_.width, tiled - j);
          // The weights come from memory, so each panel's turn fetches some of the next filters'.
          product.upcoming.data = factors.at(std::min(later, band.filters.end - first - 1), 0).data;
          product.finish = is_last && j < direct ? &finish : nullptr;
          loops_.multiply(product);
          if (j < direct) finish = finish.at(0, loops_.width);
        }
        if (dotted > 0) {
          for (int64_t i = 0; step == 0 && i < filters.size(); ++i)
            std::fill_n(sums.at(i, tiled).data, dotted, starts != nullptr ? starts[i] : 0);
          add_dots(Dots<T>{sums.at(0, tiled).transposed(),
                           turned.read_only(),
                           reinterpret_cast<const std::byte*>(factors.data),
                           c_.weight.dtype(),
                           depth_,
                           {dotted, terms.size(), filters.size()}});
        }
        if (is_last) store(filters, sums.read_only());
      }
    }
  }

  /// A panel's columns are consecutive positions, so each of its rows is a piece of a grid.
  void by_positions(const T* grids) const {
    for_each_band(groups_, grid_.positions(), [&](const Band& band) {
      const Range columns = band.columns;
      const T* first = grids + band.product * channels_ * grid_.size() + columns.begin;
      const int64_t direct = grid_.has_gaps() ? 0 : columns.size() / loops_.width * loops_.width;
      std::vector<Grid::Run> runs;
      if (direct < columns.size()) runs = grid_.runs_within({columns.begin + direct, columns.end});
      const auto pack = [&](Range terms) {
        loops_.pack_rows(band.panels, first, &offsets_[terms.begin], terms.size(), columns.size());
      };
      multiply(band, band.product, direct, pack, [&](Range filters, Matrix<const T> sums) {
        for (const Grid::Run& run : runs) {
          store_(finish_for(band.product, filters.begin).at(0, run.output), sums.at(0, run.position - columns.begin),
                 filters.size(), run.count);
        }
      });
    });
  }

  /// For few outputs under a large filter, as in a weight's gradient. A panel's columns are the outputs of all samples,
  /// and each is first copied out as a row.
  void by_patches(const T* grids) const {
    // How many terms from each one on are neighbours in the grid.
    std::vector<int64_t> neighbours(depth_, 1);
    for (int64_t k = depth_ - 1; k-- > 0;) neighbours[k] += offsets_[k + 1] == offsets_[k] + 1 ? neighbours[k + 1] : 0;
    for_each_band(c_.groups, groups_ / c_.groups * outputs_, [&](const Band& band) {
      const Range columns = band.columns;
      const auto group_of = [&](int64_t column) { return column / outputs_ * c_.groups + band.product; };
      const Scratch<T> patches(most_depth() * loops_.width);
      const auto pack = [&](Range terms) {
        for (int64_t done = 0; done < columns.size(); done += loops_.width) {
          const int64_t width = std::min(loops_.width, columns.size() - done);
          T* to = patches.data();
          for (int64_t j = columns.begin + done; j < columns.begin + done + width; ++j) {
            const T* first = grids + group_of(j) * channels_ * grid_.size() + grid_.position_of(j % outputs_);
            for (int64_t k = terms.begin, count = 0; k < terms.end; k += count, to += count) {
              count = std::min(neighbours[k], terms.end - k);
              count == 1 ? void(*to = first[offsets_[k]]) : void(std::copy_n(first + offsets_[k], count, to));
            }
          }
          loops_.pack(band.panels + done * terms.size(), {patches.data(), 1, terms.size()}, terms.size(), width);
        }
      };
      multiply(band, group_of(0), 0, pack, [&](Range filters, Matrix<const T> sums) {
        for (int64_t j = columns.begin, count = 0; j < columns.end; j += count) {
          count = std::min(outputs_ - j % outputs_, columns.end - j);
          store_(finish_for(group_of(j), filters.begin).at(0, j % outputs_), sums.at(0, j - columns.begin),
                 filters.size(), count);
        }
      });
    });
  }

  /// For a few outputs under a few large filters, as in the gradient of a depthwise weight. Each line of a filter meets
  /// neighbours in the grid.
  void by_dots(const T* grids) const {
    const int64_t length = axes_[2].taps;
    parallel_for(groups_ * filters_, outputs_ * depth_, [&](Range some) {
      std::vector<T> sums(outputs_);
      for (int64_t i = some.begin; i < some.end; ++i) {
        const int64_t group = i / filters_;
        const T* bias = biases(group, i % filters_);
        for (int64_t j = 0; j < outputs_; ++j) {
          const T* first = grids + group * channels_ * grid_.size() + grid_.position_of(j);
          sums[j] = (bias != nullptr ? *bias : 0) + widest<T, dot_with_lines<T>>()(weights(group, i % filters_), first,
                                                                                   offsets_.data(), depth_, length);
        }
        store_(finish_for(group, i % filters_), {sums.data(), 0, 1}, 1, outputs_);
      }
    });
  }

  const Convolution& c_;
  const Epilogue& epilogue_;
  /// One for each channel of the result, or none.
  std::vector<Affine<T>> maps_;
  const T* residual_ = epilogue_.residual ? epilogue_.residual.template data_as<T>() : nullptr;
  T* out_;
  StoreLoop<T> store_ = store_loop<T>();
  Axes axes_;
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

}  // namespace

template <class T>
void convolve_plain(Builder& b, const Convolution& c, const Axes& axes, const Tensor& out, const Epilogue& epilogue) {
  Convolver<T>(c, axes, out, epilogue, epilogue.norm ? epilogue.norm->maps<T>(b) : std::vector<Affine<T>>()).run();
}

template void convolve_plain<float>(Builder&, const Convolution&, const Axes&, const Tensor&, const Epilogue&);
template void convolve_plain<double>(Builder&, const Convolution&, const Axes&, const Tensor&, const Epilogue&);

}  // namespace primref::cpu
