#include "panels.h"

#include <algorithm>
#include <array>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// The totals of a tile take three quarters of the registers, and AVX-512 and ARM have twice as many.
constexpr int64_t kVectors = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kDepth = HWY_MAX_BYTES >= 64 ? 128 : 384;
/// So many terms in a turn of the loop. With more, GCC spills the larger tile.
[[maybe_unused]] constexpr int kSteps = 4 / kVectors;
template <class T>
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
template <class T>
constexpr int64_t kWidth = kVectors* kLanes<T>;

#if HWY_TARGET != HWY_SCALAR
/// Four floats from each of several places, `pitch` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_fours(D d, const float* first, int64_t pitch) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, first);
  } else {
    const hn::Half<D> half;
    constexpr auto kPlaces = static_cast<int64_t>(hn::MaxLanes(D()) / 8);
    return hn::Combine(d, load_fours(half, first + kPlaces * pitch, pitch), load_fours(half, first, pitch));
  }
}
#endif

/// Turns squares of four by four around, a vector of columns at a time. Returns how many columns it has taken.
template <class T>
int64_t pack_squares([[maybe_unused]] T* panel, [[maybe_unused]] Matrix<const T> right, [[maybe_unused]] int64_t depth,
                     [[maybe_unused]] int64_t columns) {
  int64_t j = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float>) {
    const hn::ScalableTag<float> d;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) {
      for (int64_t k = 0; k + 4 <= depth; k += 4) {
        const auto column = [&](int64_t i) {
          return load_fours(d, right.data + (j + i) * right.column_stride + k, 4 * right.column_stride);
        };
        const auto low_even = hn::InterleaveLower(d, column(0), column(2));
        const auto low_odd = hn::InterleaveLower(d, column(1), column(3));
        const auto high_even = hn::InterleaveUpper(d, column(0), column(2));
        const auto high_odd = hn::InterleaveUpper(d, column(1), column(3));
        float* to = panel + k * kWidth<T> + j;
        hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
        hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + kWidth<T>);
        hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * kWidth<T>);
        hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * kWidth<T>);
      }
    }
  }
#endif
  return j;
}

template <class T>
void pack(T* panel, Matrix<const T> right, int64_t depth, int64_t columns) {
  const hn::ScalableTag<T> d;
  if (columns == kWidth<T> && right.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < kWidth<T>; j += kLanes<T>)
        hn::StoreU(hn::LoadU(d, right.data + k * right.row_stride + j), d, panel + k * kWidth<T> + j);
    }
    return;
  }
  if (columns < kWidth<T>) std::fill_n(panel, depth * kWidth<T>, T{0});
  const int64_t in_squares = right.row_stride == 1 ? pack_squares(panel, right, depth, columns) : 0;
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t k = j < in_squares ? depth / 4 * 4 : 0; k < depth; ++k)
      panel[k * kWidth<T> + j] = *right.at(k, j).data;
  }
}

template <class T, int64_t kRows>
HWY_INLINE void multiply_tile(const PanelProduct<T>& product, Matrix<T> out, Matrix<const T> left, uintptr_t upcoming) {
  const hn::ScalableTag<T> d;
  const auto place = [out](int64_t i) { return out.data + i / kVectors * out.row_stride + i % kVectors * kLanes<T>; };
  std::array<hn::Vec<decltype(d)>, kRows * kVectors> totals;
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) totals[i] = product.adds ? hn::LoadU(d, place(i)) : hn::Zero(d);
  const T* panel = product.panel;
  const uintptr_t upcoming_stride = product.upcoming.row_stride * sizeof(T);
  const int64_t depth = product.sizes.depth;
#pragma GCC unroll kSteps
  for (int64_t k = 0; k < depth; ++k, panel += kWidth<T>, upcoming += upcoming_stride) {
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      const auto factor = hn::Set(d, left.data[i / kVectors * left.row_stride + k]);
      totals[i] = hn::MulAdd(factor, hn::LoadU(d, panel + i % kVectors * kLanes<T>), totals[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) hn::StoreU(totals[i], d, place(i));
}

/// Takes tiles of `kRows` rows from row `first` on, and leaves the rest to smaller tiles.
template <class T, int64_t kRows = kPanelRows>
void multiply_rows(const PanelProduct<T>& product, int64_t first) {
  const int64_t tiles = std::max<int64_t>(product.sizes.rows / kPanelRows, 1);
  const int64_t spacing = (kWidth<T> + tiles - 1) / tiles;
  for (; first + kRows <= product.sizes.rows; first += kRows) {
    // Each tile fetches one column. It may lie past the end, which is harmless for a prefetch but not for a pointer.
    const uintptr_t upcoming = reinterpret_cast<uintptr_t>(product.upcoming.data) +
                               first / kPanelRows * spacing % kWidth<T> * product.upcoming.column_stride * sizeof(T);
    const Matrix<T> out = product.out.at(first, 0);
    const bool is_whole = product.sizes.columns == kWidth<T>;
    std::array<T, kRows * kWidth<T>> edge;
    if (!is_whole) edge.fill(0);
    for (int64_t i = 0; !is_whole && product.adds && i < kRows; ++i)
      std::copy_n(out.at(i, 0).data, product.sizes.columns, &edge[i * kWidth<T>]);
    multiply_tile<T, kRows>(product, is_whole ? out : Matrix<T>{edge.data(), kWidth<T>, 1}, product.left.at(first, 0),
                            upcoming);
    for (int64_t i = 0; !is_whole && i < kRows; ++i)
      std::copy_n(&edge[i * kWidth<T>], product.sizes.columns, out.at(i, 0).data);
  }
  if constexpr (kRows > 1) {
    if (first < product.sizes.rows) multiply_rows<T, kRows == kPanelRows ? 4 : kRows / 2>(product, first);
  }
}

template <class T>
void multiply(const PanelProduct<T>& product) {
  multiply_rows(product, 0);
}

PanelLoops<float> float_panel_loops() { return {kWidth<float>, kDepth, pack<float>, multiply<float>}; }

PanelLoops<double> double_panel_loops() { return {kWidth<double>, kDepth, pack<double>, multiply<double>}; }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_panel_loops);
HWY_EXPORT(double_panel_loops);

template <>
PanelLoops<float> panel_loops() {
  return HWY_DYNAMIC_DISPATCH(float_panel_loops)();
}

template <>
PanelLoops<double> panel_loops() {
  return HWY_DYNAMIC_DISPATCH(double_panel_loops)();
}

}  // namespace primref::cpu
#endif
