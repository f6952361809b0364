// Max and average pools. The rows under a window are folded into one line, and then the line's windows.
#include <primref/meta/layout.h>

#include "kernels.h"
#include "pool_windows.h"
#include "support/element_types.h"
#include "support/packed.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// Both tensors are contiguous, with the dims planes, depth, rows, columns and `width`. A plane is one channel, or with
/// channels last, all channels of a sample.
template <class T>
struct Pool {
  const T* input;
  T* out;
  PoolWindows windows;
  int64_t width;
  /// For an average: a factor of the divisor for each window of each axis.
  std::array<std::vector<T>, 3> divisors;
};

template <bool kAverages, class T>
void fold_into(T* to, const T* from, int64_t step, int64_t count) {
#pragma omp simd simdlen(8)
  for (int64_t x = 0; x < count; ++x) to[x] = kAverages ? to[x] + from[x * step] : kLarger(to[x], from[x * step]);
}

/// `line` has the padding on both sides.
template <bool kAverages, class T>
void fold_sliding_windows(T* to, const T* line, const Axis& across) {
  for (int64_t tap = 0; tap < across.taps; ++tap) {
    const T* from = line + tap * across.dilation;
    // The usual strides get loops of their own.
    if (across.stride == 1) fold_into<kAverages>(to, from, 1, across.outputs);
    if (across.stride == 2) fold_into<kAverages>(to, from, 2, across.outputs);
    if (across.stride > 2) fold_into<kAverages>(to, from, across.stride, across.outputs);
  }
}

template <bool kAverages, class T>
void fold_each_window(T* to, const T* line, const Windows& across, int64_t width) {
  for (const Range window : across.ranges) {
    for (int64_t x = window.begin; x < window.end; x += across.step)
      width == 1 ? fold_into<kAverages>(to, line + x, 1, 1) : fold_into<kAverages>(to, line + x * width, 1, width);
    to += width;
  }
}

/// Rows of the result are counted through all planes.
template <bool kAverages, class T>
void pool_rows(const Pool<T>* pool, Range rows) {
  constexpr T kIdentity = kAverages ? 0 : -INFINITY;
  const auto& [deep, down, across] = pool->windows;
  const int64_t inputs = across.inputs * pool->width;
  const int64_t outputs = across.count() * pool->width;
  const Axis* sliding = pool->width == 1 && across.sliding ? &*across.sliding : nullptr;
  const int64_t before = sliding != nullptr ? sliding->padding : 0;
  const int64_t covered =
      sliding != nullptr ? (outputs - 1) * sliding->stride + (sliding->taps - 1) * across.step + 1 : 0;
  std::vector<T> padded(std::max(covered, before + inputs), kIdentity);
  T* line = padded.data() + before;
  std::vector<T> divisors;
  for (const T divisor : pool->divisors[2]) divisors.insert(divisors.end(), pool->width, divisor);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t slice = row / down.count();
    const Range zs = deep.ranges[slice % deep.count()];
    const Range ys = down.ranges[row % down.count()];
    const T* plane = pool->input + slice / deep.count() * deep.inputs * down.inputs * inputs;
    std::fill_n(line, inputs, kIdentity);
    for (int64_t z = zs.begin; z < zs.end; z += deep.step) {
      for (int64_t y = ys.begin; y < ys.end; y += down.step)
        fold_into<kAverages>(line, plane + (z * down.inputs + y) * inputs, 1, inputs);
    }
    T* to = pool->out + row * outputs;
    std::fill_n(to, outputs, kIdentity);
    sliding != nullptr ? fold_sliding_windows<kAverages>(to, padded.data(), *sliding)
                       : fold_each_window<kAverages>(to, line, across, pool->width);
    if constexpr (kAverages) {
      const T shared = pool->divisors[0][slice % deep.count()] * pool->divisors[1][row % down.count()];
#pragma omp simd simdlen(8)
      for (int64_t x = 0; x < outputs; ++x) to[x] /= shared * divisors[x];
    }
  }
}

template <class T>
std::array<std::vector<T>, 3> divisors_of(const Call& call, const PoolWindows& windows) {
  const auto given = call.arg<std::optional<int64_t>>("divisor_override");
  const bool counts_padding = call.arg<std::optional<bool>>("count_include_pad").value_or(false);
  std::array<std::vector<T>, 3> divisors;
  for (size_t dim = 0; dim < windows.size(); ++dim) {
    const std::optional<Axis>& axis = windows[dim].sliding;
    for (int64_t i = 0; i < windows[dim].count(); ++i) {
      const int64_t taps = counts_padding && axis
                               ? std::min(axis->taps, axis->inputs + 2 * axis->padding - i * axis->stride)
                               : windows[dim].ranges[i].size();
      divisors[dim].push_back(static_cast<T>(!given ? taps : dim == 0 ? *given : 1));
    }
  }
  return divisors;
}

template <bool kAverages, class T>
void pool_in(const Call& call, const Tensor& out, const Tensor& input, int64_t width) {
  Pool<T> pool{input.data_as<T>(), out.data_as<T>(), windows_of(call), width};
  if (kAverages) pool.divisors = divisors_of<T>(call, pool.windows);
  const int64_t rows = out.numel().value() / (pool.windows[2].count() * width);
  parallel_for(rows, 4 * sizeof(T) * divide_up(input.numel().value(), rows),
               [&](Range some) { widest<T, pool_rows<kAverages, T>>()(&pool, some); });
}

template <bool kAverages>
void pool_kernel(Call& call, Builder& b, const Result& given_out, const Tensor& self) {
  const bool has_batch = self.rank() == call.op.signature.parameters[1].repeats + 2;
  const bool has_channels_last = has_batch && suggested_format(given_out) != MemoryFormat::contiguous_format;
  const auto in_memory_order = [&](const Tensor& x) { return has_channels_last ? b("movedim.int", {x, 1, -1}) : x; };
  const DType wide = accumulator(self.dtype());
  const auto pool = wide == DType::float32 ? pool_in<kAverages, float> : pool_in<kAverages, double>;
  write_packed(b, in_memory_order(given_out), wide, [&](const Tensor& out) {
    pool(call, out, packed(b, in_memory_order(self), wide), has_channels_last ? self.size(1).value() : 1);
  });
}

/// The kernel adds in the working type, one term after another. The rule's sums keep more digits in long windows.
bool has_short_windows(const Call& call) {
  constexpr int64_t kMostTerms = 4096;
  const auto is_short = [](const Windows& along) {
    return llvm::all_of(along.ranges, [](Range window) { return window.size() <= kMostTerms; });
  };
  const bool has_short_dims =
      llvm::all_of(call.self().shape(), [](const Size& size) { return size.value() <= kMostTerms; });
  return has_float_elements(call) && (has_short_dims || llvm::all_of(windows_of(call), is_short));
}

}  // namespace

void add_pools(AddKernel add) {
  for (const char* op : {"max_pool1d", "max_pool2d", "max_pool3d"})
    add(op, {.run = pool_kernel<false>, .accepts = has_float_elements});
  for (const char* op : {"avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"})
    add(op, {.run = pool_kernel<true>, .accepts = has_short_windows});
}

}  // namespace primref::cpu
