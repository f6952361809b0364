#include "panels.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "batch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "stores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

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
/// Four elements from each of several places, `pitch` apart.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_fours(D d, const T* first, int64_t pitch) {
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
template <class D, class T>
int64_t turn_squares(D d, Matrix<T> out, Matrix<const T> from, int64_t rows, int64_t j, int64_t columns) {
  const int64_t pitch = out.row_stride;
  for (const int64_t lanes = hn::Lanes(d); j + lanes <= columns; j += lanes) {
    for (int64_t k = 0; k + 4 <= rows; k += 4) {
      const auto column = [&](int64_t i) {
        return load_fours(d, from.data + (j + i) * from.column_stride + k, 4 * from.column_stride);
      };
      const auto low_even = hn::InterleaveLower(d, column(0), column(2));
      const auto low_odd = hn::InterleaveLower(d, column(1), column(3));
      const auto high_even = hn::InterleaveUpper(d, column(0), column(2));
      const auto high_odd = hn::InterleaveUpper(d, column(1), column(3));
      T* to = out.data + k * pitch + j;
      hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
      hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + pitch);
      hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * pitch);
      hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * pitch);
    }
  }
  if constexpr (hn::MaxLanes(D()) > 4) return turn_squares(hn::Half<D>(), out, from, rows, j, columns);
  return j;
}
#endif

template <class T>
void transpose(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  int64_t turned = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) turned = turn_squares(hn::ScalableTag<T>(), to, from, rows, 0, columns);
#endif
  const int64_t deep = rows / 4 * 4;
  for (int64_t j = deep == rows ? turned : 0; j < columns; ++j) {
    for (int64_t k = j < turned ? deep : 0; k < rows; ++k) to.data[k * to.row_stride + j] = from.at(0, j).data[k];
  }
}

/// How many vectors wide the tiles are that take so many columns.
template <class T>
int64_t vectors_for(int64_t columns) {
  return (columns + kLanes<T> - 1) / kLanes<T>;
}

template <class T>
void clear_last_vector(T* panel, int64_t depth, int64_t columns) {
  if (columns % kLanes<T> == 0) return;
  const hn::ScalableTag<T> d;
  for (int64_t k = 0; k < depth; ++k)
    hn::StoreU(hn::Zero(d), d, panel + k * kWidth<T> + columns / kLanes<T> * kLanes<T>);
}

/// Uses the widest vectors that fit. The last of them may overlap.
template <class T, size_t kMostLanes = kLanes<T>>
HWY_INLINE void copy_row(T* to, const T* from, int64_t columns) {
  constexpr auto kPiece = static_cast<int64_t>(kMostLanes);
  if constexpr (kPiece > 1) {
    if (columns < kPiece) return copy_row<T, kMostLanes / 2>(to, from, columns);
  }
  const hn::CappedTag<T, kMostLanes> d;
#pragma GCC unroll 4
  for (int64_t v = 0; v < (kPiece == kLanes<T> ? kVectors : 2); ++v) {
    const int64_t j = std::min(v * kPiece, columns - kPiece);
    hn::StoreU(hn::LoadU(d, from + j), d, to + j);
  }
}

template <class T>
HWY_NOINLINE void copy(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
#pragma GCC unroll 1
  for (int64_t i = 0; i < rows; ++i) copy_row(to.at(i, 0).data, from.at(i, 0).data, columns);
}

template <class T>
void pack(T* panel, Matrix<const T> right, int64_t depth, int64_t columns) {
  clear_last_vector(panel, depth, columns);
  if (right.column_stride == 1) {
    copy<T>({panel, kWidth<T>, 1}, right, depth, columns);
  } else if (right.row_stride == 1) {
    transpose<T>({panel, kWidth<T>, 1}, right, depth, columns);
  } else {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = 0; k < depth; ++k) panel[k * kWidth<T> + j] = *right.at(k, j).data;
    }
  }
}

template <class T>
void pack_rows(T* panel, const T* first, const int64_t* offsets, int64_t depth, int64_t columns) {
  constexpr int64_t kRowsAhead = 4;
  const int64_t whole = columns / kWidth<T> * kWidth<T>;
  clear_last_vector(panel + whole * depth, depth, columns - whole);
#pragma GCC unroll 1
  for (int64_t k = 0; k < depth; ++k, panel += kWidth<T>) {
    const T* row = first + offsets[k];
    const T* later = first + offsets[std::min(k + kRowsAhead, depth - 1)];
#pragma GCC unroll 1
    for (int64_t j = 0; j < whole; j += kWidth<T>) {
      prefetch(later + j);
      copy_row(panel + j * depth, row + j, kWidth<T>);
    }
    if (whole < columns) copy_row(panel + whole * depth, row + whole, columns - whole);
  }
}

template <class D, class V>
HWY_INLINE V add_product([[maybe_unused]] D d, V x, V y, V total) {
  if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    return hn::MulAdd(x, y, total);
  } else {
#if HWY_TARGET == HWY_SCALAR
    const auto low = [](V pair) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pair)); };
    return hn::Add(total, hn::Add(hn::Mul(low(x), low(y)), hn::Mul(hn::ShiftRight<16>(x), hn::ShiftRight<16>(y))));
#else
    const hn::Repartition<int16_t, D> halves;
    V rest = hn::Zero(d);
    const V some = hn::ReorderWidenMulAccumulate(d, hn::BitCast(halves, x), hn::BitCast(halves, y), hn::Zero(d), rest);
    return hn::Add(total, hn::RearrangeToOddPlusEven(some, rest));
#endif
  }
}

template <class T>
void combine(T* out, const T* factors, const T* panel, const int64_t* offsets, int64_t depth) {
  const hn::ScalableTag<T> d;
  std::array<hn::Vec<decltype(d)>, kVectors> totals;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) totals[v] = hn::Set(d, static_cast<T>(-0.0));
#pragma GCC unroll 1
  for (int64_t k = 0; k < depth; ++k) {
    const auto factor = hn::Set(d, factors[k]);
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v)
      totals[v] = add_product(d, factor, hn::LoadU(d, panel + offsets[k] + v * kLanes<T>), totals[v]);
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(totals[v], d, out + v * kLanes<T>);
}

template <class T, int64_t kRows, int64_t kAcross>
HWY_INLINE void multiply_tile(const PanelProduct<T>& product, Matrix<T> out, Matrix<const T> left, const T* starts,
                              uintptr_t upcoming, int64_t first_row) {
  const hn::ScalableTag<T> d;
  const auto place = [out](int64_t i) { return out.data + i / kAcross * out.row_stride + i % kAcross * kLanes<T>; };
  std::array<hn::Vec<decltype(d)>, kRows * kAcross> totals;
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kAcross; ++i)
    totals[i] = product.adds ? hn::LoadU(d, place(i)) : hn::Set(d, starts[i / kAcross]);
  const T* panel = product.panel;
  const uintptr_t upcoming_stride = product.upcoming.row_stride * sizeof(T);
  const int64_t depth = product.sizes.depth;
#pragma GCC unroll kSteps
  for (int64_t k = 0; k < depth; ++k, panel += kWidth<T>, upcoming += upcoming_stride) {
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kAcross; ++i) {
      const auto factor = hn::Set(d, left.data[i / kAcross * left.row_stride + k]);
      totals[i] = add_product(d, factor, hn::LoadU(d, panel + i % kAcross * kLanes<T>), totals[i]);
    }
  }
  if constexpr (std::is_floating_point_v<T> && kAcross == kVectors) {
    if (product.finish != nullptr) {
      const Finish<T> finish = product.finish->at(first_row, 0);
#pragma GCC unroll 6
      for (int64_t row = 0; row < kRows; ++row) {
        const Affine<T> map = finish.maps[row * finish.map_stride];
        // The next tile usually lies to the right.
        for (size_t line = 0; line < kWidth<T> * sizeof(T); line += kCacheLine)
          prefetch_for_writing(finish.to + row * finish.pitch, 3 * kWidth<T> * sizeof(T) + line);
#pragma GCC unroll 4
        for (int64_t v = 0; v < kAcross; ++v)
          store_finished(d, totals[row * kAcross + v], finish, map, row * finish.pitch + v * kLanes<T>);
      }
      return;
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kAcross; ++i) hn::StoreU(totals[i], d, place(i));
}

/// Takes tiles of `kRows` rows from row `first` on, and leaves the rest to smaller tiles.
template <class T, int64_t kAcross, int64_t kRows = kPanelRows>
void multiply_rows(const PanelProduct<T>& product, int64_t first) {
  constexpr int64_t kColumns = kAcross * kLanes<T>;
  static constexpr std::array<T, kRows> kZeros{};
  const int64_t tiles = std::max<int64_t>(product.sizes.rows / kPanelRows, 1);
  const int64_t spacing = product.upcoming.column_stride == 0 ? 0 : (kWidth<T> + tiles - 1) / tiles;
  for (; first + kRows <= product.sizes.rows; first += kRows) {
    // Each tile fetches one column. It may lie past the end, which is harmless for a prefetch but not for a pointer.
    const uintptr_t upcoming = reinterpret_cast<uintptr_t>(product.upcoming.data) +
                               first / kPanelRows * spacing % kWidth<T> * product.upcoming.column_stride * sizeof(T);
    const Matrix<T> out = product.out.at(first, 0);
    const bool is_whole = product.sizes.columns == kColumns;
    std::array<T, kRows * kColumns> edge;
    if (!is_whole && product.adds) {
      edge.fill(0);
      copy<T>({edge.data(), kColumns, 1}, out.read_only(), kRows, product.sizes.columns);
    }
    multiply_tile<T, kRows, kAcross>(
        product, is_whole ? out : Matrix<T>{edge.data(), kColumns, 1}, product.left.at(first, 0),
        product.starts != nullptr ? product.starts + first : kZeros.data(), upcoming, first);
    if (!is_whole) copy<T>(out, {edge.data(), kColumns, 1}, kRows, product.sizes.columns);
  }
  if constexpr (kRows > 1) {
    if (first < product.sizes.rows) multiply_rows<T, kAcross, kRows == kPanelRows ? 4 : kRows / 2>(product, first);
  }
}

template <class T, int64_t kAcross = kVectors>
void multiply(const PanelProduct<T>& product) {
  if constexpr (kAcross > 1) {
    if (vectors_for<T>(product.sizes.columns) < kAcross) return multiply<T, kAcross - 1>(product);
  }
  multiply_rows<T, kAcross>(product, 0);
}

template <class T>
PanelLoops<T> loops_of() {
  return {kWidth<T>, kDepth, pack<T>, pack_rows<T>, multiply<T>, copy<T>, transpose<T>, combine<T>};
}

PanelLoops<float> float_panel_loops() { return loops_of<float>(); }
PanelLoops<double> double_panel_loops() { return loops_of<double>(); }
PanelLoops<int32_t> pair_panel_loops() { return loops_of<int32_t>(); }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_panel_loops);
HWY_EXPORT(double_panel_loops);
HWY_EXPORT(pair_panel_loops);

template <>
PanelLoops<int32_t> panel_loops() {
  return HWY_DYNAMIC_DISPATCH(pair_panel_loops)();
}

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
