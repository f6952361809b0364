#include "dots.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/dots.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {

constexpr int64_t kColumns = 4;
constexpr int64_t kMostRows = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <class D, class Stored>
HWY_INLINE hn::Vec<D> load_factors(D d, const Stored* from) {
  if constexpr (std::is_same_v<Stored, int8_t>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<int8_t, D>(), from)));
  } else {
    return load_widened(d, from);
  }
}

/// Takes `kRows` rows of `few` at a time from row `i` on, and leaves the rest to smaller tiles.
template <class Stored, int64_t kRows = kMostRows, class T>
void add_tiles(const Dots<T>& dots, int64_t i, int64_t j) {
  const hn::ScalableTag<T> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  const auto [rows, depth, columns] = dots.sizes;
  std::array<const Stored*, kColumns> many;
#pragma GCC unroll 4
  for (int64_t c = 0; c < kColumns; ++c)
    many[c] = reinterpret_cast<const Stored*>(dots.many) + std::min(j + c, columns - 1) * dots.pitch;
  // The next tile's rows are fetched along the way. They may lie past the end, which is harmless for a prefetch.
  const uintptr_t ahead = kColumns * dots.pitch * sizeof(Stored);
  const int64_t whole = depth / kLanes * kLanes;
  for (; i + kRows <= rows; i += kRows) {
    const Matrix<const T> few = dots.few.at(i, 0);
    std::array<hn::Vec<decltype(d)>, kRows * kColumns> totals;
#pragma GCC unroll 16
    for (auto& total : totals) total = hn::Zero(d);
#pragma GCC unroll 1
    for (int64_t k = 0; k < whole; k += kLanes) {
#pragma GCC unroll 4
      for (int64_t c = 0; c < kColumns; ++c) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(many[c] + k) + ahead), 0, 2);
        const auto factors = load_factors(d, many[c] + k);
#pragma GCC unroll 4
        for (int64_t r = 0; r < kRows; ++r) {
          auto& total = totals[r * kColumns + c];
          total = hn::MulAdd(hn::LoadU(d, few.data + r * few.row_stride + k), factors, total);
        }
      }
    }
    std::array<T, kRows * kColumns> sums;
#pragma GCC unroll 16
    for (int64_t t = 0; t < kRows * kColumns; ++t) sums[t] = hn::GetLane(hn::SumOfLanes(d, totals[t]));
    for (int64_t t = 0; whole < depth && t < kRows * kColumns; ++t) {
#pragma GCC unroll 1
      for (int64_t k = whole; k < depth; ++k)
        sums[t] += few.at(t / kColumns, 0).data[k] * static_cast<T>(many[t % kColumns][k]);
    }
    const Matrix<T> out = dots.out.at(i, j);
#pragma GCC unroll 16
    for (int64_t t = 0; t < kRows * kColumns; ++t) {
      if (j + t / kRows < columns) *out.at(t % kRows, t / kRows).data += sums[t % kRows * kColumns + t / kRows];
    }
  }
  if constexpr (kRows > 1) {
    if (i < rows) add_tiles<Stored, kRows / 2>(dots, i, j);
  }
}

template <class Stored, class T>
void add_all(const Dots<T>& dots) {
  for (int64_t j = 0; j < dots.sizes.columns; j += kColumns) add_tiles<Stored>(dots, 0, j);
}

void add_float_dots(const Dots<float>& dots) {
  if (dots.dtype == DType::bfloat16) return add_all<BFloat16>(dots);
  if (dots.dtype == DType::float16) return add_all<Float16>(dots);
  dots.dtype == DType::int8 ? add_all<int8_t>(dots) : add_all<float>(dots);
}

void add_double_dots(const Dots<double>& dots) { add_all<double>(dots); }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(add_float_dots);
HWY_EXPORT(add_double_dots);

void add_dots(const Dots<float>& dots) { HWY_DYNAMIC_DISPATCH(add_float_dots)(dots); }
void add_dots(const Dots<double>& dots) { HWY_DYNAMIC_DISPATCH(add_double_dots)(dots); }

}  // namespace primref::cpu
#endif
