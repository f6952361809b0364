// Fourier transforms of as many signals at once as a vector has lanes, by Stockham's algorithm. A *bundle* holds them:
// for each point, a vector of real parts and then one of imaginary parts.
#pragma once

#include <cstdint>
#include <vector>

namespace primref::cpu {

/// The largest prime factor that a length may have.
inline constexpr int64_t kLargestRadix = 31;

template <class T>
struct FourierPlan {
  /// Of the signals.
  int64_t length;
  /// Each two neighbours of a real signal of even length stand for one complex point. The result then has only the
  /// frequencies from 0 to `length / 2`.
  bool is_real;
  /// Their product is the number of points.
  std::vector<int64_t> radices;
  /// The parts of `exp(-2 pi i k / length)`, for each `k` below the length.
  std::vector<T> roots;
};

template <class T>
struct FourierLoops {
  int64_t lanes;
  /// Returns the bundle, of these two, that holds the result. Both have room for one more point.
  T* (*transform)(const FourierPlan<T>& plan, T* signals, T* spare, bool forward, T scale);
};

/// For float and double.
template <class T>
FourierLoops<T> fourier_loops();

}  // namespace primref::cpu
