#include "panels.h"

#include <algorithm>
#include <array>
#include <bit>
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

/// Turns squares of four by four around, a vector of columns at a time from column `j` on. Returns the first column
/// that is left.
template <class D>
int64_t pack_squares(D d, float* panel, Matrix<const float> right, int64_t depth, int64_t j, int64_t columns) {
  for (const int64_t lanes = hn::Lanes(d); j + lanes <= columns; j += lanes) {
    for (int64_t k = 0; k + 4 <= depth; k += 4) {
      const auto column = [&](int64_t i) {
        return load_fours(d, right.data + (j + i) * right.column_stride + k, 4 * right.column_stride);
      };
      const auto low_even = hn::InterleaveLower(d, column(0), column(2));
      const auto low_odd = hn::InterleaveLower(d, column(1), column(3));
      const auto high_even = hn::InterleaveUpper(d, column(0), column(2));
      const auto high_odd = hn::InterleaveUpper(d, column(1), column(3));
      float* to = panel + k * kWidth<float> + j;
      hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
      hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + kWidth<float>);
      hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * kWidth<float>);
      hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * kWidth<float>);
    }
  }
  if constexpr (hn::MaxLanes(D()) > 4) return pack_squares(hn::Half<D>(), panel, right, depth, j, columns);
  return j;
}
#endif

/// How many vectors wide the tiles are that take so many columns.
template <class T>
int64_t vectors_for(int64_t columns) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>((columns + kLanes<T> - 1) / kLanes<T>));
}

template <class T>
void pack(T* panel, Matrix<const T> right, int64_t depth, int64_t columns) {
  const hn::ScalableTag<T> d;
  const int64_t whole = columns / kLanes<T> * kLanes<T>;
  for (int64_t j = whole; j < vectors_for<T>(columns) * kLanes<T>; j += kLanes<T>) {
    for (int64_t k = 0; k < depth; ++k) hn::StoreU(hn::Zero(d), d, panel + k * kWidth<T> + j);
  }
  // The vector loops fill so many columns, down to this row.
  int64_t taken = 0;
  int64_t deep = depth;
  if (right.column_stride == 1) {
    taken = whole;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < whole; j += kLanes<T>)
        hn::StoreU(hn::LoadU(d, right.data + k * right.row_stride + j), d, panel + k * kWidth<T> + j);
    }
  } else if (right.row_stride == 1) {
    deep = depth / 4 * 4;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_same_v<T, float>) taken = pack_squares(d, panel, right, depth, 0, columns);
#endif
  }
  for (int64_t j = deep == depth ? taken : 0; j < columns; ++j) {
    for (int64_t k = j < taken ? deep : 0; k < depth; ++k) panel[k * kWidth<T> + j] = *right.at(k, j).data;
  }
}

template <class T, int64_t kRows, int64_t kAcross>
HWY_INLINE void multiply_tile(const PanelProduct<T>& product, Matrix<T> out, Matrix<const T> left, uintptr_t upcoming) {
  const hn::ScalableTag<T> d;
  const auto place = [out](int64_t i) { return out.data + i / kAcross * out.row_stride + i % kAcross * kLanes<T>; };
  std::array<hn::Vec<decltype(d)>, kRows * kAcross> totals;
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kAcross; ++i) totals[i] = product.adds ? hn::LoadU(d, place(i)) : hn::Zero(d);
  const T* panel = product.panel;
  const uintptr_t upcoming_stride = product.upcoming.row_stride * sizeof(T);
  const int64_t depth = product.sizes.depth;
#pragma GCC unroll kSteps
  for (int64_t k = 0; k < depth; ++k, panel += kWidth<T>, upcoming += upcoming_stride) {
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kAcross; ++i) {
      const auto factor = hn::Set(d, left.data[i / kAcross * left.row_stride + k]);
      totals[i] = hn::MulAdd(factor, hn::LoadU(d, panel + i % kAcross * kLanes<T>), totals[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kAcross; ++i) hn::StoreU(totals[i], d, place(i));
}

/// Takes tiles of `kRows` rows from row `first` on, and leaves the rest to smaller tiles.
template <class T, int64_t kAcross, int64_t kRows = kPanelRows>
void multiply_rows(const PanelProduct<T>& product, int64_t first) {
  constexpr int64_t kColumns = kAcross * kLanes<T>;
  const int64_t tiles = std::max<int64_t>(product.sizes.rows / kPanelRows, 1);
  const int64_t spacing = (kWidth<T> + tiles - 1) / tiles;
  for (; first + kRows <= product.sizes.rows; first += kRows) {
    // Each tile fetches one column. It may lie past the end, which is harmless for a prefetch but not for a pointer.
    const uintptr_t upcoming = reinterpret_cast<uintptr_t>(product.upcoming.data) +
                               first / kPanelRows * spacing % kWidth<T> * product.upcoming.column_stride * sizeof(T);
    const Matrix<T> out = product.out.at(first, 0);
    const bool is_whole = product.sizes.columns == kColumns;
    std::array<T, kRows * kColumns> edge;
    if (!is_whole) edge.fill(0);
    for (int64_t i = 0; !is_whole && product.adds && i < kRows; ++i)
      std::copy_n(out.at(i, 0).data, product.sizes.columns, &edge[i * kColumns]);
    multiply_tile<T, kRows, kAcross>(product, is_whole ? out : Matrix<T>{edge.data(), kColumns, 1},
                                     product.left.at(first, 0), upcoming);
    for (int64_t i = 0; !is_whole && i < kRows; ++i)
      std::copy_n(&edge[i * kColumns], product.sizes.columns, out.at(i, 0).data);
  }
  if constexpr (kRows > 1) {
    if (first < product.sizes.rows) multiply_rows<T, kAcross, kRows == kPanelRows ? 4 : kRows / 2>(product, first);
  }
}

template <class T, int64_t kAcross = kVectors>
void multiply(const PanelProduct<T>& product) {
  if constexpr (kAcross > 1) {
    if (vectors_for<T>(product.sizes.columns) < kAcross) return multiply<T, kAcross / 2>(product);
  }
  multiply_rows<T, kAcross>(product, 0);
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
