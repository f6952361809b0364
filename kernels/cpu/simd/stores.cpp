#include "stores.h"

#include "batch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/stores.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "stores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

/// Uses the widest vectors that fit. The last one of a row may overlap the one before.
template <class T, size_t kMostLanes = hn::MaxLanes(hn::ScalableTag<T>())>
void store_rows(const Finish<T>& given, Matrix<const T> sums, int64_t rows, int64_t columns) {
  constexpr auto kLanes = static_cast<int64_t>(kMostLanes);
  if constexpr (kLanes > 1) {
    if (columns < kLanes) return store_rows<T, kMostLanes / 2>(given, sums, rows, columns);
  }
  // The compiler must take a vector's store to change any memory, but not a local copy.
  const Finish<T> finish = given;
  const hn::CappedTag<T, kMostLanes> d;
  const int64_t last = columns - kLanes;
#pragma GCC unroll 1
  for (int64_t i = 0; i < rows; ++i) {
    const Affine<T> map = finish.maps[i * finish.map_stride];
    const T* row = sums.at(i, 0).data;
    // The next rows of sums usually lie to the right.
    prefetch_for_writing(finish.to + i * finish.pitch, 2 * columns * sizeof(T) - 1);
#pragma GCC unroll 1
    for (int64_t j = 0; j < last; j += kLanes)
      store_finished(d, hn::LoadU(d, row + j), finish, map, i * finish.pitch + j);
    store_finished(d, hn::LoadU(d, row + last), finish, map, i * finish.pitch + last);
  }
}

template <size_t kTaps, class D, class T, size_t kVectors>
HWY_INLINE void add_column(D d, std::array<hn::Vec<D>, kVectors>& totals, const T* first, int64_t pitch,
                           const T* factors, const TapColumn& column) {
  std::array<hn::Vec<D>, kTaps> weights;
#pragma GCC unroll 3
  for (size_t tap = 0; tap < kTaps; ++tap) weights[tap] = hn::Set(d, factors[column.taps[tap]]);
#pragma GCC unroll 9
  for (size_t line = 0; line < kVectors + kTaps - 1; ++line) {
    const auto terms = hn::LoadU(d, first + static_cast<int64_t>(line) * pitch);
#pragma GCC unroll 3
    for (size_t tap = 0; tap < kTaps; ++tap) {
      if (line >= tap && line - tap < kVectors)
        totals[line - tap] = hn::MulAdd(weights[tap], terms, totals[line - tap]);
    }
  }
}

template <class T, size_t kLanes, size_t kVectors>
void sum_filter(const Finish<T>& given, const FilterSums<T>& given_sums) {
  const Finish<T> finish = given;
  const FilterSums<T> sums = given_sums;
  const Affine<T> map = *finish.maps;
  const hn::CappedTag<T, kLanes> d;
  const size_t fetched_each = sums.upcoming.size() / sums.tiles.size();
  const T* upcoming = sums.upcoming.data();
  const size_t next_row = sums.upcoming.empty() ? 0 : finish.pitch * sizeof(T);
  for (const FilterTile& tile : sums.tiles) {
    for (size_t i = 0; i < fetched_each; i += kCacheLine / sizeof(T)) __builtin_prefetch(upcoming + i, 0, 2);
    upcoming += fetched_each;
    std::array<hn::Vec<decltype(d)>, kVectors> totals;
#pragma GCC unroll 7
    for (size_t v = 0; v < kVectors; ++v) totals[v] = hn::Set(d, sums.start);
    for (const TapColumn& column : sums.columns) {
      const T* first = sums.grids + tile.position + column.offset;
      if (column.count == 3) {
        add_column<3>(d, totals, first, sums.pitch, sums.factors, column);
      } else if (column.count == 2) {
        add_column<2>(d, totals, first, sums.pitch, sums.factors, column);
      } else {
        add_column<1>(d, totals, first, sums.pitch, sums.factors, column);
      }
    }
#pragma GCC unroll 7
    for (size_t v = 0; v < kVectors; ++v) {
      const int64_t place = tile.output + static_cast<int64_t>(v) * sums.output_pitch;
      store_finished(d, totals[v], finish, map, place);
      prefetch_for_writing(finish.to + place, next_row);
    }
  }
}

template <class T, size_t kLanes = hn::MaxLanes(hn::ScalableTag<T>())>
FilterLoop<T> filter_loop_of(int64_t line, bool is_tall) {
  if constexpr (kLanes > 1) {
    if (line < static_cast<int64_t>(kLanes)) return filter_loop_of<T, kLanes / 2>(line, is_tall);
  }
  if (is_tall) return {kTileVectors, kLanes, sum_filter<T, kLanes, kTileVectors>};
  return {1, kLanes, sum_filter<T, kLanes, 1>};
}

StoreLoop<float> float_store_loop() { return store_rows<float>; }
StoreLoop<double> double_store_loop() { return store_rows<double>; }
FilterLoop<float> float_filter_loop(int64_t line, bool is_tall) { return filter_loop_of<float>(line, is_tall); }
FilterLoop<double> double_filter_loop(int64_t line, bool is_tall) { return filter_loop_of<double>(line, is_tall); }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_store_loop);
HWY_EXPORT(double_store_loop);
HWY_EXPORT(float_filter_loop);
HWY_EXPORT(double_filter_loop);

template <>
StoreLoop<float> store_loop() {
  return HWY_DYNAMIC_DISPATCH(float_store_loop)();
}

template <>
StoreLoop<double> store_loop() {
  return HWY_DYNAMIC_DISPATCH(double_store_loop)();
}

template <>
FilterLoop<float> filter_loop(int64_t line, bool is_tall) {
  return HWY_DYNAMIC_DISPATCH(float_filter_loop)(line, is_tall);
}

template <>
FilterLoop<double> filter_loop(int64_t line, bool is_tall) {
  return HWY_DYNAMIC_DISPATCH(double_filter_loop)(line, is_tall);
}

}  // namespace primref::cpu
#endif
