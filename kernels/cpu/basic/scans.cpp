// Running sums, products and extremes. One thread takes each line, in order.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "kernels.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

enum Side : size_t { kOut, kSelf };
/// So many lines that lie side by side are taken together.
constexpr int64_t kFewestAbreast = 8;

// A `Step` gives the next total. If it gives a bool, that says whether the element takes the place of the total, and
// the scan also keeps that element's position.

template <class Step, class Work>
constexpr bool kPicks = std::is_same_v<std::invoke_result_t<Step, Work, Work>, bool>;

template <class Step, class Work>
void step_abreast(Work* totals, int64_t* leaders, const Work* values, int64_t position, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (kPicks<Step, Work>) {
      const bool leads = Step()(totals[i], values[i]);
      totals[i] = leads ? values[i] : totals[i];
      leaders[i] = leads ? position : leaders[i];
    } else {
      totals[i] = Step()(totals[i], values[i]);
    }
  }
}

template <class Step, class Work>
class Scan {
 public:
  /// `out` and the positions, if there are any, have one layout.
  Scan(const Tensor& out, int64_t* positions, const Tensor& self, int64_t dim, Work identity)
      : results_(out), source_(self), positions_(positions), identity_(identity) {
    Walk lines = Walk::over(out.shape(), {out, self});
    lines.make_innermost(dim);
    line_ = lines.dims.pop_back_val();
    lines.collapse();
    lines.pad_to(1);
    // Short lines go abreast wherever they lie.
    const bool is_short = line_.size < kFewestAbreast;
    if (is_short && lines.dims.back().size < kFewestAbreast) lines.make_innermost(lines.longest_dim());
    const Dim& across = lines.dims.back();
    const bool goes_abreast = across.size >= kFewestAbreast && (across.strides[kOut] == 1 || is_short);
    parallel_parts(lines, line_.size * 2 * size_of(out.dtype()), [&](const Walk& part) {
      part.for_each(goes_abreast ? 1 : 0,
                    [&](const Ints& at) { goes_abreast ? abreast(at, part.dims.back()) : along(at); });
    });
  }

 private:
  void along(const Ints& at) const {
    Block<Work> room, result_room;
    Work total = identity_;
    [[maybe_unused]] int64_t leader = 0;
    const int64_t step = line_.strides[kOut];
    for (int64_t done = 0; done < line_.size; done += kBlock) {
      const int64_t count = std::min(kBlock, line_.size - done);
      const int64_t start = at[kOut] + done * step;
      const Work* values = source_.read(at[kSelf] + done * line_.strides[kSelf], line_.strides[kSelf], count, room);
      Work* totals = results_.place(start, step, result_room);
      if constexpr (kPicks<Step, Work>) {
        int64_t* leaders = positions_ + start;
        for (int64_t i = 0; i < count; ++i) {
          if (Step::may_lead(total, values[i]) && Step()(total, values[i])) [[unlikely]] {
            total = values[i];
            leader = done + i;
          }
          totals[i] = total;
          leaders[i * step] = leader;
        }
      } else {
        for (int64_t i = 0; i < count; ++i) totals[i] = total = Step()(total, values[i]);
      }
      results_.write(start, step, count, totals);
    }
  }

  void abreast(const Ints& at, const Dim& across) const {
    const auto step = widest<Work, step_abreast<Step, Work>>();
    Block<Work> room, totals;
    Block<int64_t> leaders;
    for (int64_t done = 0; done < across.size; done += kBlock) {
      const int64_t count = std::min(kBlock, across.size - done);
      std::fill_n(totals.data(), count, identity_);
      std::fill_n(leaders.data(), count, 0);
      for (int64_t i = 0; i < line_.size; ++i) {
        const auto start = [&](Side side) { return at[side] + done * across.strides[side] + i * line_.strides[side]; };
        step(totals.data(), leaders.data(), source_.read(start(kSelf), across.strides[kSelf], count, room), i, count);
        const int64_t pitch = across.strides[kOut];
        results_.write(start(kOut), pitch, count, totals.data());
        if constexpr (kPicks<Step, Work>) {
          int64_t* positions = positions_ + start(kOut);
          for (int64_t j = 0; j < count; ++j) positions[j * pitch] = leaders[j];
        }
      }
    }
  }

  BlockAccess<Work> results_;
  BlockAccess<Work> source_;
  int64_t* positions_;
  Work identity_;
  Dim line_;
};

template <class Step, class Work>
void scan(const Tensor& out, const Tensor& self, int64_t dim, Work identity, int64_t* positions = nullptr) {
  const Scan<Step, Work> done(out, positions, self, wrap_dim(dim, self), identity);
}

template <class Step, int kIdentity>
void accumulating_kernel(Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  const Tensor terms = terms_of(b, self, out.dtype());
  if (is_exact(out.dtype())) return scan<Step>(out, terms, dim, int64_t{kIdentity});
  if (is_complex(out.dtype())) return scan<Step>(out, terms, dim, Complex128{kIdentity, 0});
  scan<Step>(out, terms, dim, double{kIdentity});
}

/// PyTorch multiplies halves in float32, which shows where that overflows.
void product_kernel(Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  using Step = decltype(kTimes);
  is_half(out.dtype()) ? scan<Step>(out, cast(b, self, out.dtype()), dim, 1.0F)
                       : accumulating_kernel<Step, 1>(b, out, self, dim);
}

struct LogarithmicSum {
  double operator()(double total, double x) const {
    const double larger = kLarger(total, x);
    return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::fabs(total - x))) : larger;
  }
};

/// The last of equal elements leads, and so does the last NaN.
template <bool kLargest>
struct Leads {
  template <class T>
  static bool may_lead(T total, T x) {
    return kLargest ? !(x < total) : !(x > total);
  }
  template <class T>
  bool operator()(T total, T x) const {
    return int{kLargest ? x >= total : x <= total} | int{functors::is_nan(x)};
  }
};

template <bool kLargest>
void extreme_kernel(Call& call, const Result& out, const Tensor& self, int64_t dim) {
  auto* positions = call.results[1].tensor().data_as<int64_t>();
  const auto run = [&](auto least, auto most) {
    scan<Leads<kLargest>>(out, self, dim, kLargest ? least : most, positions);
  };
  if (is_exact(self.dtype())) return run(INT64_MIN, INT64_MAX);
  self.dtype() == DType::float64 ? run(-HUGE_VAL, HUGE_VAL) : run(-HUGE_VALF, HUGE_VALF);
}

}  // namespace

void add_scans(AddKernel add) {
  add("cumsum", {.run = accumulating_kernel<decltype(kPlus), 0>, .accepts = folds_numbers});
  add("cumprod", {.run = product_kernel, .accepts = folds_numbers});
  add("logcumsumexp",
      {.run = [](const Result& out, const Tensor& self,
                 int64_t dim) { scan<LogarithmicSum>(out, self, dim, -HUGE_VAL); },
       .accepts = [](const Call& call) { return folds_numbers(call) && is_floating(call.args[0].tensor().dtype()); }});
  add("cummax", {.run = extreme_kernel<true>, .accepts = folds_numbers});
  add("cummin", {.run = extreme_kernel<false>, .accepts = folds_numbers});
}

}  // namespace primref::cpu
