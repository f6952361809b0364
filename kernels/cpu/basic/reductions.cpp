// Reductions. The order of each element's terms follows from the sizes and strides, and not from the threads.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include <numeric>

#include "kernels.h"
#include "simd/folds.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

constexpr size_t kOut = 0;
constexpr size_t kSelf = 1;
/// So many independent totals keep the vector units busy.
constexpr int64_t kLanes = 16;
constexpr int64_t kMostStripped = 32 << 10;
/// With fewer results than this, their terms are cut into parts, so that there are about as many tasks.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kFewestTermsInPart = 64 << 10;

template <class Fold, class Total, class Work>
void fold_into(Total* totals, const Work* values, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) totals[i] = Fold()(totals[i], static_cast<Total>(values[i]));
}

template <class Fold, class Total, class Work>
Total fold_in_lanes(Total identity, const Work* values, int64_t count) {
  constexpr int64_t kTotals = 2 * kLanes;
  Total total = identity;
  int64_t i = 0;
  if (count >= kTotals) {
    std::array<Total, kTotals> totals;
    totals.fill(identity);
#pragma GCC unroll 1
    for (; i + kTotals <= count; i += kTotals) fold_into<Fold>(totals.data(), values + i, kTotals);
#pragma GCC unroll 5
    for (int64_t half = kTotals / 2; half > 0; half /= 2) fold_into<Fold>(totals.data(), &totals[half], half);
    total = totals[0];
  }
#pragma GCC unroll 1
  for (; i < count; ++i) total = Fold()(total, static_cast<Total>(values[i]));
  return total;
}

template <class Fold, class Total, class Work>
Total fold_line(Total identity, const Work* values, int64_t count) {
  if constexpr (std::is_same_v<Work, float>) {
    if constexpr (std::is_same_v<const Fold, decltype(kPlus)>) return sum_of(values, count);
    if constexpr (std::is_same_v<const Fold, decltype(kLarger)>) return largest_of(values, count);
  }
  return widest<Work, fold_in_lanes<Fold, Total, Work>>()(identity, values, count);
}

/// Returns how many columns a vector loop has taken.
template <class Fold, class Total, class Work>
int64_t fold_columns(Total* totals, const Work* rows, int64_t pitch, int64_t count, int64_t columns) {
  if constexpr (std::is_same_v<Work, float>) {
    if constexpr (std::is_same_v<const Fold, decltype(kPlus)>) return add_columns(totals, rows, pitch, count, columns);
    if constexpr (std::is_same_v<const Fold, decltype(kLarger)>)
      return keep_largest(totals, rows, pitch, count, columns);
  }
  return 0;
}

/// A reduction's loops: over the elements of the result, and over those that fall into one.
struct Loops {
  Loops(const Tensor& out, const Tensor& self, const Ints& dims) {
    const Shape shape = reduced_shape(self, dims, true);
    for (const Dim& dim : Walk::over(self.shape(), {out.view(shape, contiguous_strides(shape), 0), self}).dims) {
      (dim.strides[kOut] == 0 ? folded : kept).dims.push_back(dim);
    }
    for (Walk* walk : {&kept, &folded}) {
      walk->follow(kSelf);
      walk->collapse();
      walk->pad_to(1);
    }
    // If both innermost dims are short, the loops run along the longest dim, although its elements lie apart.
    if (kept.dims.back().size >= kLanes || folded.dims.back().size >= kLanes) return;
    const auto longest = [](const Walk& walk) { return walk.dims[walk.longest_dim()].size; };
    Walk& longer = longest(kept) > longest(folded) ? kept : folded;
    longer.make_innermost(longer.longest_dim());
  }

  /// Whether to run along the folded elements of one result, rather than across a block of results.
  bool runs_along() const {
    const Dim& along = folded.dims.back();
    const Dim& across = kept.dims.back();
    if (along.size < kLanes || across.size < kLanes) return along.size > across.size;
    return along.strides[kSelf] < across.strides[kSelf];
  }

  Walk kept{2};
  Walk folded{2};
};

/// The elements are read as `Work`.
template <class Work, class Total, class Fold>
void reduce(const Tensor& out, const Tensor& self, const Ints& dims, Total identity, Fold fold) {
  const BlockAccess<Total> results(out);
  const BlockAccess<Work> source(self);
  const Loops loops(out, self, dims);
  const Dim& along = loops.folded.dims.back();
  const int64_t along_step = along.strides[kSelf];
  const auto total_of = [&](int64_t start, const Walk& terms) {
    Block<Work> room;
    Total total = identity;
    const int64_t length = terms.dims.back().size;
    terms.for_each(1, [&](const Ints& within) {
      for (int64_t done = 0; done < length; done += kBlock) {
        const int64_t count = std::min(kBlock, length - done);
        const Work* values = source.read(start + within[kSelf] + done * along_step, along_step, count, room);
        total = fold(total, fold_line<Fold>(identity, values, count));
      }
    });
    return total;
  };
  const auto fold_along = [&](const Walk& part) {
    part.for_each(0, [&](const Ints& at) {
      const Total total = total_of(at[kSelf], loops.folded);
      results.write(at[kOut], 1, 1, &total);
    });
  };
  const auto fold_in_parts = [&](int64_t parts, int threads) {
    const size_t dim = loops.folded.dim_to_cut(parts);
    parts = std::min(parts, loops.folded.dims[dim].size);
    std::vector<Total> totals(loops.kept.count() * parts);
    run_tasks(std::ssize(totals), threads, [&](int64_t i) {
      totals[i] = total_of(loops.kept.at(i / parts)[kSelf], loops.folded.part(dim, i % parts, parts));
    });
    for (int64_t i = 0; i < loops.kept.count(); ++i) {
      const Total total = std::accumulate(totals.begin() + i * parts, totals.begin() + (i + 1) * parts, identity, fold);
      results.write(loops.kept.at(i)[kOut], 1, 1, &total);
    }
  };
  const auto fold_across = [&, fold_block = widest<Work, fold_into<Fold, Total, Work>>()](const Walk& part) {
    const Dim& line = part.dims.back();
    part.for_each(1, [&](const Ints& at) {
      for (int64_t done = 0; done < line.size; done += kBlock) {
        const int64_t count = std::min(kBlock, line.size - done);
        const int64_t step = line.strides[kSelf];
        Block<Work> room;
        alignas(kCacheLine) Block<Total> totals;
        std::fill_n(totals.data(), count, identity);
        loops.folded.for_each(1, [&](const Ints& within) {
          const int64_t first = at[kSelf] + within[kSelf] + done * step;
          // The rows of a strip should stay in the cache until the next strip comes to them.
          const bool takes_strips = source.is_direct(step) && along.size * count <= kMostStripped;
          const int64_t taken = takes_strips ? fold_columns<Fold>(totals.data(), source.read(first, 1, count, room),
                                                                  along_step, along.size, count)
                                             : 0;
          for (int64_t i = 0; i < along.size && taken < count; ++i)
            fold_block(&totals[taken], source.read(first + i * along_step + taken, step, count - taken, room),
                       count - taken);
        });
        results.write(at[kOut] + done * line.strides[kOut], line.strides[kOut], count, totals.data());
      }
    });
  };
  const int64_t bytes_each = loops.folded.count() * size_of(self.dtype());
  const int64_t parts = std::min(loops.folded.count() / kFewestTermsInPart, kEnoughTasks / loops.kept.count());
  if (parts > 1 && loops.runs_along()) return fold_in_parts(parts, threads_for(bytes_each * loops.kept.count()));
  loops.runs_along() ? parallel_parts(loops.kept, bytes_each, fold_along)
                     : parallel_parts(loops.kept, bytes_each, fold_across);
}

void sum_kernel(Builder& b, const Result& out, const Tensor& self, const std::optional<Ints>& dim) {
  const Tensor terms = terms_of(b, self, out.dtype());
  const Ints dims = reduced_dims(self, dim);
  if (is_exact(out.dtype())) return reduce<int64_t>(out, terms, dims, int64_t{0}, kPlus);
  if (is_complex(out.dtype())) return reduce<Complex128>(out, terms, dims, Complex128{}, kPlus);
  out.dtype() == DType::float64 ? reduce<double>(out, terms, dims, 0.0, kPlus)
                                : reduce<float>(out, terms, dims, 0.0, kPlus);
}

void prod_kernel(Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  const Tensor terms = terms_of(b, self, out.dtype());
  const Ints dims{wrap_dim(dim, self)};
  if (is_complex(out.dtype())) return reduce<Complex128>(out, terms, dims, Complex128{1, 0}, kTimes);
  is_exact(out.dtype()) ? reduce<int64_t>(out, terms, dims, int64_t{1}, kTimes)
                        : reduce<double>(out, terms, dims, 1.0, kTimes);
}

template <bool kLargest>
void extreme_kernel(const Result& out, const Tensor& self, const Ints& dim) {
  const auto run = [&]<class Work>(Work least, Work most) {
    if constexpr (kLargest) {
      reduce<Work>(out, self, reduced_dims(self, dim), least, kLarger);
    } else {
      reduce<Work>(out, self, reduced_dims(self, dim), most, kSmaller);
    }
  };
  if (is_exact(self.dtype())) return run(INT64_MIN, INT64_MAX);
  self.dtype() == DType::float64 ? run(-HUGE_VAL, HUGE_VAL) : run(-HUGE_VALF, HUGE_VALF);
}

void all_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  reduce<uint8_t>(out, cast(b, self, DType::boolean), all_dims(call), uint8_t{1}, kSmaller);
}

}  // namespace

void add_reductions(AddKernel add) {
  add("sum.dim_IntList", {.run = sum_kernel, .accepts = folds_numbers});
  add("amax", {.run = extreme_kernel<true>, .accepts = folds_numbers});
  add("amin", {.run = extreme_kernel<false>, .accepts = folds_numbers});
  for (const char* op : {"all", "all.dims"}) add(op, {.run = all_kernel, .accepts = folds_numbers});
  add("prod.dim_int", {.run = prod_kernel, .accepts = folds_numbers});
}

}  // namespace primref::cpu
