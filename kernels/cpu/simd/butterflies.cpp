#include "butterflies.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/butterflies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));

/// One point of each signal.
template <class T>
struct Point {
  using Vec = hn::Vec<hn::ScalableTag<T>>;

  static HWY_INLINE Vec all(T value) { return hn::Set(hn::ScalableTag<T>(), value); }
  HWY_INLINE Point operator+(Point z) const { return {hn::Add(real, z.real), hn::Add(imag, z.imag)}; }
  HWY_INLINE Point operator-(Point z) const { return {hn::Sub(real, z.real), hn::Sub(imag, z.imag)}; }
  HWY_INLINE Point scaled(T factor) const { return {hn::Mul(real, all(factor)), hn::Mul(imag, all(factor))}; }
  HWY_INLINE Point plus_scaled(Point z, T factor) const {
    return {hn::MulAdd(z.real, all(factor), real), hn::MulAdd(z.imag, all(factor), imag)};
  }
  /// `*this + i * z`, and `*this - i * z`.
  HWY_INLINE Point plus_i(Point z) const { return {hn::Sub(real, z.imag), hn::Add(imag, z.real)}; }
  HWY_INLINE Point minus_i(Point z) const { return {hn::Add(real, z.imag), hn::Sub(imag, z.real)}; }
  HWY_INLINE Point conjugate() const { return {real, hn::Neg(imag)}; }
  HWY_INLINE Point turned(const T* root) const {
    return {hn::NegMulAdd(imag, all(root[1]), hn::Mul(real, all(root[0]))),
            hn::MulAdd(real, all(root[1]), hn::Mul(imag, all(root[0])))};
  }

  Vec real;
  Vec imag;
};

/// With the two parts in each other's place, the forward transform is the inverse one.
template <class T>
struct Bundle {
  Bundle(T* data, bool forward)
      : data(data), reals(data + (forward ? 0 : kLanes<T>)), imags(data + (forward ? kLanes<T> : 0)) {}

  HWY_INLINE Point<T> get(int64_t i) const {
    const hn::ScalableTag<T> d;
    return {hn::LoadU(d, reals + 2 * i * kLanes<T>), hn::LoadU(d, imags + 2 * i * kLanes<T>)};
  }
  HWY_INLINE void set(int64_t i, Point<T> z) const {
    const hn::ScalableTag<T> d;
    hn::StoreU(z.real, d, reals + 2 * i * kLanes<T>);
    hn::StoreU(z.imag, d, imags + 2 * i * kLanes<T>);
  }

  T* data;
  T* reals;
  T* imags;
};

/// One stage. `done` is the product of the earlier radices, and `rest` that of the later ones. `kRadix` is 0 for any
/// odd one.
template <int64_t kRadix, class T>
void pass(const FourierPlan<T>& plan, Bundle<T> from, Bundle<T> to, int64_t given_radix, int64_t done, int64_t rest) {
  const int64_t radix = kRadix == 0 ? given_radix : kRadix;
  const T* roots = plan.roots.data();
  const int64_t twiddle_step = 2 * plan.length / (radix * rest);
  const int64_t radix_step = 2 * plan.length / radix;
  for (int64_t p = 0; p < rest; ++p) {
#pragma GCC unroll 1
    for (int64_t q = 0; q < done; ++q) {
      const auto get = [&](int64_t j) HWY_ATTR { return from.get(q + done * (p + j * rest)); };
      const auto set = [&](int64_t j, Point<T> z) HWY_ATTR {
        to.set(q + done * (radix * p + j), j == 0 || p == 0 ? z : z.turned(roots + p * j * twiddle_step));
      };
      const Point<T> first = get(0);
      if constexpr (kRadix == 2) {
        const Point<T> second = get(1);
        set(0, first + second);
        set(1, first - second);
      } else if constexpr (kRadix == 4) {
        const Point<T> even_sum = first + get(2), even_difference = first - get(2);
        const Point<T> odd_sum = get(1) + get(3), odd_difference = get(1) - get(3);
        set(0, even_sum + odd_sum);
        set(1, even_difference.minus_i(odd_difference));
        set(2, even_sum - odd_sum);
        set(3, even_difference.plus_i(odd_difference));
      } else {
        // Points that mirror each other share their cosines and sines.
        std::array<Point<T>, (kRadix == 0 ? kLargestRadix : kRadix) / 2 + 1> sums, differences;
        Point<T> total = first;
#pragma GCC unroll 2
        for (int64_t j = 1; j <= radix / 2; ++j) {
          sums[j] = get(j) + get(radix - j);
          differences[j] = get(j) - get(radix - j);
          total = total + sums[j];
        }
        set(0, total);
#pragma GCC unroll 2
        for (int64_t k = 1; k <= radix / 2; ++k) {
          Point<T> even = first;
          Point<T> odd{Point<T>::all(0), Point<T>::all(0)};
#pragma GCC unroll 2
          for (int64_t j = 1, turn = k; j <= radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
            even = even.plus_scaled(sums[j], roots[turn * radix_step]);
            odd = odd.plus_scaled(differences[j], roots[turn * radix_step + 1]);
          }
          set(k, even.plus_i(odd));
          set(radix - k, even.minus_i(odd));
        }
      }
    }
  }
}

/// From the transform of a real signal's pairs to its own.
template <class T>
void unpair(const FourierPlan<T>& plan, Bundle<T> from, Bundle<T> to) {
  const int64_t points = plan.length / 2;
  const Point<T> first = from.get(0);
  to.set(0, {hn::Add(first.real, first.imag), Point<T>::all(0)});
  to.set(points, {hn::Sub(first.real, first.imag), Point<T>::all(0)});
#pragma GCC unroll 1
  for (int64_t k = 1; k <= points / 2; ++k) {
    const Point<T> own = from.get(k).scaled(0.5);
    const Point<T> mirror = from.get(points - k).conjugate().scaled(0.5);
    const Point<T> even = own + mirror;
    const Point<T> odd = (own - mirror).turned(&plan.roots[2 * k]);
    to.set(points - k, even.plus_i(odd).conjugate());
    to.set(k, even.minus_i(odd));
  }
}

template <class T>
T* transform(const FourierPlan<T>& plan, T* signals, T* spare, bool forward, T scale) {
  Bundle<T> from(signals, forward);
  Bundle<T> to(spare, forward);
  const int64_t points = plan.is_real ? plan.length / 2 : plan.length;
  int64_t done = 1;
  for (const int64_t radix : plan.radices) {
    const auto run = radix == 4   ? pass<4, T>
                     : radix == 2 ? pass<2, T>
                     : radix == 3 ? pass<3, T>
                     : radix == 5 ? pass<5, T>
                                  : pass<0, T>;
    run(plan, from, to, radix, done, points / done / radix);
    done *= radix;
    std::swap(from, to);
  }
  if (plan.is_real) {
    unpair(plan, from, to);
    std::swap(from, to);
  }
  for (int64_t i = 0; scale != 1 && i < points + (plan.is_real ? 1 : 0); ++i) from.set(i, from.get(i).scaled(scale));
  return from.data;
}

FourierLoops<float> float_fourier_loops() { return {kLanes<float>, transform<float>}; }
FourierLoops<double> double_fourier_loops() { return {kLanes<double>, transform<double>}; }

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(float_fourier_loops);
HWY_EXPORT(double_fourier_loops);

template <>
FourierLoops<float> fourier_loops() {
  return HWY_DYNAMIC_DISPATCH(float_fourier_loops)();
}

template <>
FourierLoops<double> fourier_loops() {
  return HWY_DYNAMIC_DISPATCH(double_fourier_loops)();
}

}  // namespace primref::cpu
#endif
