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
#pragma GCC unroll 1
    for (int64_t j = 0; j < last; j += kLanes)
      store_finished(d, hn::LoadU(d, row + j), finish, map, i * finish.pitch + j);
    store_finished(d, hn::LoadU(d, row + last), finish, map, i * finish.pitch + last);
  }
}

/// Takes `kCount` pieces at a time from `first` on, and leaves the rest to smaller groups.
template <class T, size_t kLanes, size_t kCount = 8>
void sum_pieces(const Finish<T>& given, const FilterSums<T>& sums, size_t first) {
  const Finish<T> finish = given;
  const Affine<T> map = *finish.maps;
  const hn::CappedTag<T, kLanes> d;
  const size_t depth = sums.offsets.size();
  const size_t fetched_each = sums.upcoming.size() / sums.pieces.size();
  for (; first + kCount <= sums.pieces.size(); first += kCount) {
    const Piece* pieces = &sums.pieces[first];
#pragma GCC unroll 1
    for (size_t i = 0; i < kCount * fetched_each; i += kCacheLine / sizeof(T))
      __builtin_prefetch(&sums.upcoming[first * fetched_each + i], 0, 2);
    std::array<hn::Vec<decltype(d)>, kCount> totals;
    std::array<const T*, kCount> starts;
#pragma GCC unroll 8
    for (size_t v = 0; v < kCount; ++v) {
      totals[v] = hn::Set(d, sums.start);
      starts[v] = sums.grids + pieces[v].position;
    }
#pragma GCC unroll 1
    for (size_t k = 0; k < depth; ++k) {
      const auto factor = hn::Set(d, sums.factors[k]);
      const int64_t offset = sums.offsets[k];
#pragma GCC unroll 8
      for (size_t v = 0; v < kCount; ++v) totals[v] = hn::MulAdd(factor, hn::LoadU(d, starts[v] + offset), totals[v]);
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < kCount; ++v) store_finished(d, totals[v], finish, map, pieces[v].output);
  }
  if constexpr (kCount > 1) {
    if (first < sums.pieces.size()) sum_pieces<T, kLanes, kCount / 2>(given, sums, first);
  }
}

template <class T, size_t kLanes>
void sum_filter(const Finish<T>& finish, const FilterSums<T>& sums) {
  sum_pieces<T, kLanes>(finish, sums, 0);
}

template <class T, size_t kLanes = hn::MaxLanes(hn::ScalableTag<T>())>
StoreLoops<T> loops_of(int64_t line) {
  if constexpr (kLanes > 1) {
    if (line < static_cast<int64_t>(kLanes)) return loops_of<T, kLanes / 2>(line);
  }
  return {store_rows<T>, kLanes, sum_filter<T, kLanes>};
}

StoreLoops<float> float_store_loops(int64_t line) { return loops_of<float>(line); }
StoreLoops<double> double_store_loops(int64_t line) { return loops_of<double>(line); }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_store_loops);
HWY_EXPORT(double_store_loops);

template <>
StoreLoops<float> store_loops(int64_t line) {
  return HWY_DYNAMIC_DISPATCH(float_store_loops)(line);
}

template <>
StoreLoops<double> store_loops(int64_t line) {
  return HWY_DYNAMIC_DISPATCH(double_store_loops)(line);
}

}  // namespace primref::cpu
#endif
